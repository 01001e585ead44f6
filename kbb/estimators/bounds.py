"""The check that fitted values lie within what the rewards allow."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.core.results import Evaluation
from kbb.core.transitions import Transitions
from kbb.errors import InputError
from kbb.report import Caveat

# Overshoots, as shares of the range of possible values: of the policy's value, and of the worst states' values.
MILD = (0.001, 0.05)
GROSS = (0.25, 1.0)
WORST_STATES = 0.02
LONGEST_FUTURE = 100  # at gamma 1, in multiples of the whole log


def check_bounds(data: Transitions, result: Evaluation) -> Evaluation:
    """Warn of a mild overshoot, and refuse a fit that diverged."""
    if not np.isfinite(result.estimate + result.bias_allowance + result.q.sum(dtype=float) + result.influence.sum()):
        raise _diverged("its values are not finite")
    low, high, scale = possible_values(data)
    v = data.expect(result.q)[data.state_index]
    value_excess = max(low - result.estimate, result.estimate - high)
    state_excess = np.maximum(low - v, v - high)

    def beyond(limits: tuple[float, float]) -> bool:
        return bool(value_excess > limits[0] * scale or np.mean(state_excess > limits[1] * scale) > WORST_STATES)

    fault = (
        f"its values run from {v.min():.4g} to {v.max():.4g}, and the policy's is {result.estimate:.4g}, "
        f"but the logged rewards allow only {low:.4g} to {high:.4g}"
    )
    if beyond(GROSS):
        raise _diverged(fault)
    overshoot = Caveat("overshoot", f"The fit overshoots: {fault}. Read values beyond that range as being at its edge.")
    return replace(result, caveats=[*result.caveats, overshoot]) if beyond(MILD) else result


def possible_values(data: Transitions) -> tuple[float, float, float]:
    """The least and the greatest value, and a scale for overshoots.

    No value beats that of repeating the best transition for ever, r / (1 - discount). Where that is infinite, the
    bound is a generous multiple of all the log's rewards, and the scale is the most that one episode earned.
    """
    if horizon := data.objective.horizon:
        steps = float(np.sum(float(data.discount.max()) ** np.arange(horizon)))
        totals = np.outer([data.reward.min(), data.reward.max()], [1, steps])
        return float(totals.min()), float(totals.max()), float(max(np.ptp(totals), np.abs(totals).max())) or 1.0
    size = np.abs(data.reward)
    for_ever = data.reward / np.maximum(1 - data.discount.astype(float), 1e-12)
    low, high = float(for_ever.min()), float(for_ever.max())
    if data.discount.max() < 1:
        return low, high, max(high - low, abs(low), abs(high)) or 1.0
    cap = LONGEST_FUTURE * float(size.sum())
    episode_total = np.add.reduceat(size, np.flatnonzero(np.diff(data.episode, prepend=-1)))
    steps_to_end = len(data) / max(1, int(np.count_nonzero(data.discount < 1)))
    return max(low, -cap), min(high, cap), float(max(episode_total.max(), steps_to_end * size.mean())) or 1.0


def _diverged(fault: str) -> InputError:
    return InputError(
        "diverged",
        f"The fit diverged: {fault}. Try a lower gamma, a policy closer to the logged one, or the method `fvi`.",
    )
