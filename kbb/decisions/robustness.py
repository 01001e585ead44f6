"""How strong an unlogged cause of both actions and outcomes would have to be to erase the lift.

The lift is a weighted sum of rewards, with weights w. By the omitted-variable bound of Chernozhukov, Cinelli, Newey,
Sharma and Syrgkanis ("Long Story Short", 2022), a hidden cause that explains the share η_y of the TD errors' variance,
and the share η_a of what the weights' mean square would be if it were known, biases the lift by at most

    sqrt(E[δ²] E[w²]) * sqrt(η_y η_a / (1 - η_a))

Its strength is the one share, η_y = η_a, that has the same bound.
"""

from __future__ import annotations

import numpy as np

from kbb.decisions.drivers import Additive, indicators, some_rows
from kbb.functions.encoding import Encoding
from kbb.report import ColumnStrength
from kbb.trust.study import Answer


def strength(bias: float) -> float:
    """The η at which η / sqrt(1 - η) is `bias`, which is in units of the bound's first factor."""
    return float(2 * bias / (bias + np.hypot(bias, 2)))


def robustness(own: Answer, logged: Answer) -> float:
    lift, chance = abs(own.estimate.value - logged.estimate.value), own.asked.weight / own.asked.weight.sum()
    weights = own.evaluation.occupancy - logged.evaluation.occupancy
    scale = np.sqrt((chance @ own.evaluation.td_errors**2) * np.sum(weights**2 / chance))
    return strength(lift / scale) if scale else float(lift > 0)


def strongest_column(own: Answer, encoding: Encoding) -> ColumnStrength | None:
    """The strength of a hidden cause that adds as much as a state column does to explaining actions and outcomes."""
    data, result, width = own.asked, own.evaluation, len(encoding.features)
    rows = some_rows(len(data), width)
    states, errors = data.states[data.state_index[rows]], result.td_errors[rows]
    controls = states[:, width : len(data.levels) - data.remembered].astype(float)
    actions = controls if data.action is None else indicators(data.taken[rows])
    model = Additive(states, encoding.features, actions)
    of_actions = model.explain(actions)
    of_outcomes = model.explain((result.q[data.state_index[rows], data.taken[rows]] + errors)[:, None], given=actions)
    unexplained = of_actions.residual * float(np.mean(errors**2))
    if not unexplained or not (products := of_actions.gains * of_outcomes.gains / unexplained).any():
        return None
    return ColumnStrength(column=encoding.features[products.argmax()].name, strength=strength(np.sqrt(products.max())))
