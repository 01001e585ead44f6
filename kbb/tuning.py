"""The default's heuristics, each with its reason and a switch. `benchmarks/ablation.py` measures their worth."""

from dataclasses import dataclass, field
from typing import Any


def switch(*questions: str) -> Any:
    """`questions` are those on which the ablation tries it."""
    return field(default=True, metadata={"questions": questions})


@dataclass(frozen=True)
class Tuning:
    # The equations
    traces: bool = switch("logged", "target")  # one-step residuals amplify misfit by the horizon
    variance_weights: bool = switch("logged", "target")  # heavy tails swamp an unweighted fit
    balanced_pairs: bool = switch("logged")  # pairs whose next states were lucky read as a drift
    innovations: bool = switch("target")  # off-policy a few rows carry the answer, so known noise is taken out
    containment: bool = switch("target")  # off-policy, a value can feed on itself
    doubly_robust: bool = switch("target")  # exact importance ratios show a bias that the basis hides

    # The smooth basis
    learned_metric: bool = switch("logged")  # value varies in few directions of the state
    second_pilot: bool = switch("logged")  # with many columns, one small fit does not find those directions
    centres_by_need: bool = switch("logged", "target")  # more kernel features where the fit errs and the policy goes
    products: bool = switch("logged", "target")  # effects are often in proportion, as of a price and a lifetime

    # Boosting
    reward_trees: bool = switch("logged")  # a rule with thresholds is plainest in the reward alone
    ending_trees: bool = switch("target", "optimal")  # likewise an action's effect on endings
    value_trees: bool = switch("logged", "target")  # corrections cannot sharpen a wall that smooth features blurred
    leaf_lstd: bool = switch("logged")  # a regression alone keeps much of the blur that was in its targets
    repeats: bool = switch("target", "optimal")  # switching costs and fatigue hide among all the pairs of actions

    # The search for the best policy
    smoother_contrasts: bool = switch("optimal")  # a saturated basis's misfit passes for differences between actions
    short_search: bool = switch("optimal")  # further steps seek that misfit out, and walk in circles
    traps: bool = switch("optimal")  # a fitted Q hardly notices an action that goes nowhere


DEFAULT = Tuning()
