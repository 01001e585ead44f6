"""95% intervals from each independent group's share of an estimate's error."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from kbb.arrays import Floats, Ints
from kbb.core.results import Result
from kbb.core.transitions import Transitions
from kbb.report import Interval

Z = 1.959964


@dataclass(frozen=True)
class Estimate:
    """A value whose error is, to first order, the sum of `errors`, and `slack` for what the data cannot show."""

    value: float
    errors: Floats  # (groups,) independent, with mean 0
    slack: float = 0.0
    upside: float = 0.0  # how much too low the value may be by construction

    def __sub__(self, other: Estimate) -> Estimate:
        """The paired difference: luck that both estimates had in a group cancels."""
        slack = float(np.hypot(self.slack, other.slack))
        return Estimate(self.value - other.value, self.errors - other.errors, slack, self.upside)

    @property
    def margin(self) -> float:
        """Half the interval's width, by Student's t.

        The degrees of freedom are Satterthwaite's, so they fall where a few groups hold most of the error.
        """
        groups, size = max(len(self.errors), 2), float(np.linalg.norm(self.errors))
        if size == 0:
            return Z * self.slack
        unevenness = float(np.sum((self.errors / size) ** 4)) - 1 / groups
        freedom = 2 / max(unevenness, 2 / (groups - 1))
        return float(np.hypot(stdtrit(freedom, 0.975) * size * np.sqrt(groups / (groups - 1)), Z * self.slack))

    def interval(self) -> Interval:
        margin = self.margin
        return Interval(estimate=self.value, low=self.value - margin, high=self.value + margin + self.upside)


def policy_estimate(data: Transitions, result: Result, group: Ints | None = None, groups: int = 0) -> Estimate:
    """The policy's value, with the errors of the transitions and of the start states summed by group.

    Where `data` is a part of a log, `group`, (n,), and `groups` place its rows among the whole log's groups.
    """
    assert result.q is not None and result.influence is not None
    group = data.group if group is None else group
    errors = np.bincount(group, result.influence, groups).astype(float)
    sampled = data.start_row >= 0
    luck = data.start_weight * (data.expect(result.q)[data.start] - result.estimate)
    errors += np.bincount(group[data.start_row[sampled]], luck[sampled], len(errors))
    return Estimate(result.estimate, errors, result.slack)
