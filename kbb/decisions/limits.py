"""The best policy within limits: a tree of some depth, or a budget for some actions.

This is policy iteration in which each improvement is kept to the limits. It starts from the Q and the visits of the
best policy without them, and needs nothing of an estimator but those two. With a horizon the policy is the same at
every step.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kbb.arrays import Floats
from kbb.core.estimates import Estimate
from kbb.core.results import Chooser, Estimator, Evaluation, Log, Search, ValueFunction
from kbb.core.transitions import Transitions
from kbb.decisions.budgets import Candidate, calibrated, clearing_prices
from kbb.decisions.sharing import Shared
from kbb.decisions.trees import best_tree
from kbb.decisions.visits import find_tried, policy_shares, state_visits
from kbb.estimators.crossfit import without_luck
from kbb.estimators.tabular.states import is_finite
from kbb.functions.costs import Priced, Scores
from kbb.functions.encoding import Encoding
from kbb.history.averaging import mean_over_histories

ROUNDS, FINITE_ROUNDS = 3, 10  # of policy iteration; a finite log's are cheap
TRIES, FINITE_TRIES = 5, 14  # at the prices
LOGGED_STATES = 0.1  # their share of the weight, so that a policy is sound where the last one did not go
NEVER = 1e200  # the price of an action whose budget is 0


@dataclass
class Limited:
    """An estimator whose search keeps to the limits. Afterwards `found` has the details, unless no limit mattered."""

    served: Estimator
    unserved: Estimator
    encoding: Encoding
    depth: int | None
    budget: Floats  # (n_actions,) 1 for an action without a cap
    cautious: bool
    rng: np.random.Generator
    found: Candidate | None = None

    def evaluate(self, data: Transitions, log: Log) -> Evaluation:
        return self.served.evaluate(data, log)

    def optimise(self, data: Transitions, log: Log) -> Search:
        free = self.served.optimise(data, log)
        whole = _Part(self, data, free)
        if whole.free_will_do:
            return free
        self.found = best = whole.best
        result = replace(best.evaluation, again=whole.solve)
        if whole.finite or (self.budget == 1).all():  # else the fit stays by which the budget was kept
            result = self.served.evaluate(best.asked, Log())
        log.record(lambda: result.value, best.asked, result.q)
        halves: dict[int, _Part] = {}

        def half(which: int) -> _Part:
            if which not in halves:
                rows = data.subset(data.group % 2 == which)
                halves[which] = _Part(self, rows, self.unserved.optimise(rows, Log()))
            return halves[which]

        def trial(which: int) -> Estimate:
            chooser = half(which).free.chooser if half(which).free_will_do else half(which).best.chooser
            judged, rows = half(1 - which).evaluated(chooser), data.group % 2 != which
            return judged.evaluation.with_errors(judged.asked, data.group[rows], data.group[-1] + 1)

        assert best.asked.target is not None
        result = replace(result, stop_reason=free.evaluation.stop_reason)
        search = Search(result, best.chooser, best.asked.target, [], trial)
        return search if whole.finite else without_luck(data, search)


class _Part:
    """The search on a log, or on half of it."""

    def __init__(self, limits: Limited, data: Transitions, free: Search) -> None:
        self.limits, self.data, self.free, self.bare = limits, data, free, data.without_history()
        self.finite, self.solve = is_finite(data), Shared(lambda _: limits.unserved)
        self.last: Candidate | None = None

    @cached_property
    def free_will_do(self) -> bool:
        """A finite state may always be served any one of the actions that its policy mixes, so each counts in full."""
        if self.limits.depth or (self.free.stages and (self.limits.budget < 1).any()):
            return False
        visits = state_visits(self.data, self.free.evaluation)
        shares = policy_shares(self.data.following(self.free.target), self.free.evaluation)
        return bool(((visits @ (self.free.target > 0) if self.finite else shares) <= self.limits.budget).all())

    def evaluated(self, chooser: Chooser) -> Candidate:
        target = chooser.decide(self.bare.states, self.data.allowed).probabilities
        if self.last and np.array_equal(self.last.asked.target, target):  # type: ignore[arg-type]
            return replace(self.last, chooser=chooser)
        asked = self.data.following(target)
        result = self.solve(asked)
        self.last = Candidate(chooser, asked, result, policy_shares(asked, result), np.zeros(self.data.n_actions))
        return self.last

    @cached_property
    def best(self) -> Candidate:
        data, budget, free = self.data, self.limits.budget, self.free.evaluation
        tried = find_tried(self.bare, self.limits.rng) if self.limits.cautious else None
        forfeit = 2 * float(np.quantile(np.ptp(free.q, axis=1), 0.9))
        scores = Scores([self._acting(data.following(self.free.target), free)], np.zeros(len(budget)), tried, forfeit)
        visits, values, prices = [state_visits(data, free)], [], []
        rounds: list[tuple[Candidate, Callable[[Floats], Candidate]]] = []
        while True:
            aiming_at = self._improvement(scores, np.mean(visits[-2:], axis=0))
            rounds.append((candidate := aiming_at(budget), aiming_at))
            if len(rounds) == (FINITE_ROUNDS if self.finite else ROUNDS):
                break
            result = candidate.evaluation
            if candidate.prices.any():  # every step is paid its share of the budget, so that a longer life earns more
                charges = candidate.prices[data.taken] - candidate.prices @ budget
                result = self.solve(replace(candidate.asked, reward=data.reward - charges))
            values.append(self._acting(candidate.asked, result))
            prices.append(candidate.prices)
            visits.append(state_visits(data, result))
            recent = slice(len(values) // 2 if self.finite else 0, None)  # a mean is steadier than the last Q
            scores = replace(scores, values=values[recent], offsets=np.mean(prices[recent], axis=0))

        def net_value(each: Candidate) -> float:
            overspent = (each.shares - budget) * each.evaluation.occupancy.sum()
            return float(each.evaluation.estimate - overspent @ candidate.prices)

        best, aiming_at = max(reversed(rounds), key=lambda each: net_value(each[0]))
        if (budget == 1).all():
            return best
        return calibrated(aiming_at, self.evaluated, budget, FINITE_TRIES if self.finite else TRIES)

    def _improvement(self, scores: Scores, visits: Floats) -> Callable[[Floats], Candidate]:
        """The policy that does best by the scores, as a function of the shares that it aims to keep to."""
        data, limits, table = self.data, self.limits, scores(self.bare.states)
        allowed = np.ones(table.shape, bool) if data.allowed is None else data.allowed
        visits = visits + LOGGED_STATES * (np.bincount(data.state_index, data.weight, len(visits)) / len(data) - visits)
        known: dict[bytes, Candidate] = {}

        def aiming_at(shares: Floats) -> Candidate:
            prices, rules = clearing_prices(np.where(allowed, table, -np.inf), visits, shares), None
            if prices.tobytes() in known:
                return known[prices.tobytes()]
            chooser: Chooser = Priced(scores, *[prices + NEVER * (limits.budget == 0)] * 2)
            if limits.depth:
                net = np.where(allowed, table - prices, (table - prices).mean(axis=1, keepdims=True, where=allowed))
                chooser, rules = best_tree(self.bare.states, net, visits, limits.depth, limits.encoding)
            known[prices.tobytes()] = replace(self.evaluated(chooser), prices=prices, rules=rules)
            return known[prices.tobytes()]

        return aiming_at

    def _acting(self, asked: Transitions, result: Evaluation) -> ValueFunction:
        """The Q to act on, of the bare state. With a horizon it is that of the policy's middle step."""
        value = result.value
        if result.stages:
            stages = asked.objective.stages
            steps = np.arange(1, stages[-1] + 1) if len(result.stages) == stages[-1] else np.array(stages)
            middle = min(stages[-1] / 2, result.occupancy.sum() / 2)
            value = result.stages[int(np.abs(steps - (stages[-1] + 0.5 - middle)).argmin())]
        return mean_over_histories(asked, [value])[0] if asked.remembered else value
