"""The default's heuristics, each with its reason and a switch. `benchmarks/ablation.py` measures what each is worth."""

from dataclasses import dataclass, field
from typing import Any


def switch(*questions: str, on: bool = True) -> Any:
    """`questions` are those on which the ablation tries it."""
    return field(default=on, metadata={"questions": questions})


@dataclass(frozen=True)
class Tuning:
    traces: bool = switch("logged", "target")
    learned_metric: bool = switch("logged")
    centres_by_need: bool = switch("logged", "target")
    variance_weights: bool = switch("logged", "target")
    balanced_pairs: bool = switch()
    innovations: bool = switch("target")
    products: bool = switch("logged", "target")
    reward_trees: bool = switch("logged")
    ending_trees: bool = switch("logged", "target", "optimal")
    policy_trees: bool = switch("target")
    value_trees: bool = switch("logged", "target")
    leaf_lstd: bool = switch("logged")
    residual_trees: bool = switch("logged", "target")
    repeats: bool = switch("target", "optimal")
    doubly_robust: bool = switch()
    traps: bool = switch("optimal")
    smoother_contrasts: bool = switch("optimal")
    containment: bool = switch("target")
    second_pilot: bool = switch("logged")


DEFAULT = Tuning()
