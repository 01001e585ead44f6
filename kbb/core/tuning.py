"""The default's heuristics, each with its reason and a switch. `benchmarks/ablation.py` measures what each is worth."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    traces: bool = True
    learned_metric: bool = True
    centres_by_need: bool = True
    variance_weights: bool = True
    balanced_pairs: bool = True
    innovations: bool = True
    products: bool = True
    reward_trees: bool = True
    ending_trees: bool = False
    policy_trees: bool = True
    value_trees: bool = True
    leaf_lstd: bool = True
    residual_trees: bool = True
    multi_step_trees: bool = True
    repeats: bool = True
    doubly_robust: bool = True
    traps: bool = True
    smoother_contrasts: bool = True
    containment: bool = True
    idle_ramps: bool = True
    second_pilot: bool = True


DEFAULT = Tuning()
