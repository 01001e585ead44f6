"""The one form in which every solver sees its data."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b

import numpy as np

from kbb.arrays import Flags, Floats, Ints
from kbb.core.objective import Objective

ENOUGH_EPISODES = 20
BLOCKS = 50


@dataclass(frozen=True)
class Transitions:
    """n transitions among m encoded states of d columns, in episode and time order.

    Transitions point into `states`, so that a log's next state, which is its next row, is stored and evaluated
    once. Numeric columns are centred and scaled, with NaN for a missing value. A categorical column holds codes
    from 0, and a missing value has a code of its own.

    With `action` None the solvers estimate V of whatever produced the data, as Q of a single action. Otherwise
    they estimate Q of the policy in `target`.
    """

    states: Floats  # (m, d) float32
    levels: Ints  # (d,) the number of codes in each categorical column, and 0 for a numeric one
    state_index: Ints  # (n,) the state that was left
    next_index: Ints  # (n,) the state that was reached; any valid index where `discount` is 0
    reward: Floats  # (n,)
    discount: Floats  # (n,) gamma to the power of the step's duration, and 0 where the episode ended
    weight: Floats  # (n,) positive, with mean 1
    episode: Ints  # (n,) non-decreasing; independent pairs are an episode each
    start: Ints  # (k,) the states whose mean value is the policy's value
    start_weight: Floats  # (k,) sums to 1
    start_row: Ints  # (k,) a transition of each start's episode, or -1 where it was not sampled with one
    action: Ints | None = None  # (n,) codes from 0
    n_actions: int = 1
    target: Floats | None = None  # (m, n_actions) the probabilities of the policy to evaluate
    allowed: Flags | None = None  # (m, n_actions)
    propensity: Floats | None = None  # (n,) the logging policy's probability of `action`
    unmatched: Flags | None = None  # (n,) endings in the log's last period, whose survivors have no next state
    time: Floats | None = None  # (n,) when each step began, by the log's own clock
    remembered: int = 0  # how many of the last columns of `states` sum up the episode's earlier steps
    objective: Objective = field(default_factory=Objective)
    count: Floats | None = None  # (n,) the independent rows that each stands for, which `weight` already includes

    def __len__(self) -> int:
        return len(self.reward)

    @cached_property
    def taken(self) -> Ints:
        """(n,) the column of Q that each transition informs."""
        return np.zeros(len(self), np.int8) if self.action is None else self.action

    @cached_property
    def continues(self) -> Flags:
        """(n,) whether the following transition leaves the state that this one reached."""
        linked = (self.next_index[:-1] == self.state_index[1:]) & (self.episode[:-1] == self.episode[1:])
        return np.append(linked, False) & (self.discount > 0)

    @cached_property
    def group(self) -> Ints:
        """(n,) consecutive codes of groups that count as independent, for folds and intervals.

        Groups are episodes. Where those are few, or one holds much of the data, they are cut into long blocks.
        """
        opens = np.append(True, self.episode[1:] != self.episode[:-1])
        first = np.flatnonzero(opens)
        lengths = np.diff(first, append=len(self))
        if len(first) < ENOUGH_EPISODES or lengths.max() > len(self) / 5:
            opens = (np.arange(len(self)) - np.repeat(first, lengths)) % max(1, len(self) // BLOCKS) == 0
        return np.cumsum(opens) - 1

    @property
    def narrowing(self) -> Floats | float:
        """(n,) the factor on each row's noise, as the mean of the independent rows that it stands for."""
        return 1.0 if self.count is None else 1 / np.sqrt(self.count)

    @property
    def digest(self) -> str:
        """Tells these rows from any others, whatever is asked about them."""
        rows = slice(None, None, 1 + len(self) // 10_000)
        parts = self.reward[rows], self.episode[rows], self.states[self.state_index[rows]]
        return blake2b(b"".join(part.tobytes() for part in parts), digest_size=8).hexdigest()

    def expect(self, q: Floats) -> Floats:
        """(m,) V under the policy being evaluated, from Q at every state, (m, n_actions)."""
        return q[:, 0] if self.target is None else np.einsum("ma,ma->m", q, self.target)

    def td_errors(self, q: Floats, following: Floats | None = None) -> Floats:
        """(n,) r + discount * V(next state) - Q(state, action), from Q at every state, (m, n_actions).

        With a horizon, V comes from the `following` Q, which has a step less to go.
        """
        v = self.expect(q if following is None else following)
        return self.reward + self.discount * v[self.next_index] - q[self.state_index, self.taken]

    def steps_by_state(self, arrivals: Floats) -> Floats:
        """(m,) the steps that begin at each state: as a start, or by the `arrivals` at the next states, (n,)."""
        states, steps = np.append(self.start, self.next_index), np.append(self.start_weight, arrivals)
        return np.bincount(states, steps, len(self.states)).astype(float)

    def policy_value(self, q: Floats) -> float:
        """The mean value of the start states, from Q at every state."""
        return float(self.start_weight @ self.expect(q)[self.start])

    @cached_property
    def constant_value(self) -> float:
        """The constant V whose TD errors have mean 0."""
        return float(self.weight @ self.reward) / max(float(self.weight @ (1 - self.discount)), 1e-9 * len(self))

    def as_logged(self) -> Transitions:
        """The same rows, asking for the value of the policy that produced them."""
        return replace(self, action=None, n_actions=1, target=None, allowed=None, propensity=None)

    def following(self, target: Floats) -> Transitions:
        """The same rows, asking for the value of the policy with the probabilities `target`, (m, n_actions)."""
        return replace(self, target=target)

    def without_history(self) -> Transitions:
        """The same rows with bare states."""
        width = len(self.levels) - self.remembered
        return replace(self, states=self.states[:, :width], levels=self.levels[:width], remembered=0)

    def without_horizon(self) -> Transitions:
        """A question much like this one, in which a further discount stands in for the horizon."""
        return replace(self, discount=self.discount * self.objective.survival, objective=Objective())

    def some_groups(self, rows: float, rng: np.random.Generator) -> Flags:
        """(n,) whole groups at random, with about so many rows in all."""
        order = rng.permutation(self.group[-1] + 1)
        return np.isin(self.group, order[: 1 + np.bincount(self.group)[order].cumsum().searchsorted(rows)])

    def subset(self, keep: Flags) -> Transitions:
        """The transitions marked in `keep`, with their own starts if they have any, and only the states they use."""
        sampled = self.start_row >= 0
        starts = ~sampled | keep[self.start_row]
        if not starts.any():
            starts = sampled
        used = np.zeros(len(self.states), bool)
        used[self.state_index[keep]] = used[self.next_index[keep]] = used[self.start[starts]] = True
        state_index, row_index = np.cumsum(used) - 1, np.where(keep, np.cumsum(keep) - 1, -1)
        return replace(
            self,
            states=self.states[used],
            state_index=state_index[self.state_index[keep]],
            next_index=state_index[self.next_index[keep]],
            reward=self.reward[keep],
            discount=self.discount[keep],
            weight=self.weight[keep] / self.weight[keep].mean(),
            episode=self.episode[keep],
            start=state_index[self.start[starts]],
            start_weight=self.start_weight[starts] / self.start_weight[starts].sum(),
            start_row=np.where(sampled, row_index[self.start_row], -1)[starts],
            action=None if self.action is None else self.action[keep],
            target=None if self.target is None else self.target[used],
            allowed=None if self.allowed is None else self.allowed[used],
            propensity=None if self.propensity is None else self.propensity[keep],
            count=None if self.count is None else self.count[keep],
            unmatched=None if self.unmatched is None else self.unmatched[keep],
            time=None if self.time is None else self.time[keep],
        )
