"""Every policy's value on every outcome and in every segment, and the paired differences."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from kbb.arrays import Floats
from kbb.core.estimates import Estimate, Z
from kbb.core.results import Estimator, Evaluation
from kbb.core.transitions import Transitions
from kbb.data import Prepared
from kbb.data.segments import Segmentation
from kbb.decisions.next_log import episodes_to_settle
from kbb.decisions.sharing import Shared
from kbb.functions.encoding import Encoding, Feature
from kbb.question import LOGGED, OWN, naming_alternative
from kbb.report import Caveat, Comparison, Ranking
from kbb.trust.overlap import overlap, overlap_warnings
from kbb.trust.study import Answer

Segment = tuple[tuple[str, str | None], ...]  # () for everyone, or a column and its value
Values = dict[tuple[str, Segment], Estimate]  # by outcome and segment

CORRECTED = 0.5  # of a correction that is carried over from another estimate, taken as a standard error


@dataclass(frozen=True, eq=False)
class Contender:
    """A policy to compare. Those of one `family` have the same states and actions, and so can share a basis."""

    asked: Transitions
    encoding: Encoding
    family: str
    known: Answer | None = None  # on the reward and for everyone, where that is reported elsewhere too
    learned: bool = False
    staged: bool = False  # whether it changes with the steps left, so that `asked` holds only its first step


@dataclass
class Comparer:
    prepared: Prepared
    estimator_for: Callable[[Transitions, Encoding], Estimator]
    caveats: list[Caveat] = field(default_factory=list)
    fits: dict[tuple[str, bool], Shared] = field(default_factory=dict)

    @property
    def reward(self) -> str:
        reward = self.prepared.question.columns.reward
        return reward if isinstance(reward, str) else "reward" + "_" * ("reward" in self.prepared.outcomes)

    def compare(self, contenders: dict[str, Contender], episodes: int) -> tuple[list[Comparison], list[Ranking]]:
        """One contender may have several names, as the logged policy has where it is the job's own."""
        found: dict[Contender, Values] = {}
        for name, contender in contenders.items():
            if contender not in found and name in (OWN, LOGGED):
                found[contender] = self._values(name, contender)
            elif contender not in found:
                with naming_alternative(name):
                    found[contender] = self._values(name, contender)
        values = {name: found[contender] for name, contender in contenders.items()}
        comparisons = []
        for key in values[OWN]:
            for one, other in combinations(values, 2):
                value, baseline = values[one][key], values[other][key]
                difference = (Estimate(0.0, np.zeros(1)) if value is baseline else value - baseline).interval()
                comparisons.append(
                    Comparison(
                        policy=one,
                        baseline=other,
                        outcome=key[0],
                        segment=dict(key[1]),
                        value=value.interval(),
                        baseline_value=baseline.interval(),
                        difference=difference,
                        episodes_to_settle=episodes_to_settle(difference, episodes),
                    )
                )
        segments = [segment for outcome, segment in values[OWN] if outcome == self.reward]
        minimise = self.prepared.question.goal == "minimise"
        return comparisons, [
            _ranking({name: each[self.reward, segment] for name, each in values.items()}, segment, segments, minimise)
            for segment in segments
        ]

    def _values(self, name: str, contender: Contender) -> Values:
        known, state = contender.known, {feature.name for feature in contender.encoding.features}
        inside = [each for each in self.prepared.segments if each.column in state]
        outside = [each for each in self.prepared.segments if each.column not in state]
        solve = self._shared(contender.family, False, contender.encoding)
        if known and known.evaluation.again:
            solve.again = known.evaluation.again
        values: Values = {}
        gaps = {}
        for outcome, asked in self._outcomes(contender.asked):
            is_known = known and outcome == self.reward and not contender.learned
            result = known.evaluation if known and is_known else solve(asked)
            values[outcome, ()] = known.estimate if known and is_known else result.with_errors(asked)
            values |= _by_segment(solve, asked, outcome, inside)
            changes = known.evaluation.occupancy - result.occupancy if known and contender.staged else None
            gaps[outcome] = 0.0 if changes is None else float(changes @ asked.reward)
            if outcome == self.reward and not known:
                self._warn(name, result)
        if outside:
            told, encoding = _told_apart(contender.asked, contender.encoding, outside)
            solve = self._shared(contender.family, True, encoding)
            for outcome, asked in self._outcomes(told):
                if solve.again is None:  # the basis is learned for everyone
                    solve(asked)
                values |= _by_segment(solve, asked, outcome, outside)
        values = dict(sorted(values.items(), key=lambda each: list(gaps).index(each[0][0])))
        return _without_luck(values, gaps, self.reward, known.estimate) if known and contender.learned else values

    def _shared(self, family: str, told_apart: bool, encoding: Encoding) -> Shared:
        return self.fits.setdefault((family, told_apart), Shared(lambda data: self.estimator_for(data, encoding)))

    def _outcomes(self, asked: Transitions) -> Iterator[tuple[str, Transitions]]:
        yield self.reward, asked
        yield from ((name, replace(asked, reward=amounts)) for name, amounts in self.prepared.outcomes.items())

    def _warn(self, name: str, result: Evaluation) -> None:
        self.caveats += of_alternative(name, [*result.caveats, *overlap_warnings(overlap(result))])


def of_alternative(name: str, caveats: list[Caveat]) -> list[Caveat]:
    return [Caveat(code, f"Alternative {name!r}: {text}") for code, text in caveats]


def _by_segment(solve: Shared, asked: Transitions, outcome: str, segmentations: list[Segmentation]) -> Values:
    values: Values = {}
    for column, labels, codes in segmentations:
        for code, text in enumerate(labels):
            weights = asked.start_weight * (codes == code)
            question = replace(asked, start_weight=weights / weights.sum())
            values[outcome, ((column, text),)] = solve(question).with_errors(question)
    return values


def _told_apart(data: Transitions, encoding: Encoding, by: list[Segmentation]) -> tuple[Transitions, Encoding]:
    """With each episode's segments in its states. Otherwise segments could differ only in where they start."""
    sampled, width = np.flatnonzero(data.start_row >= 0), len(encoding.features)
    sampled = sampled[np.argsort(data.start_row[sampled], kind="stable")]
    start = sampled[(np.searchsorted(data.start_row[sampled], np.arange(len(data)), side="right") - 1).clip(min=0)]
    codes, added = np.column_stack([each.codes for each in by]), np.zeros((len(data.states), len(by)), np.float32)
    added[data.next_index] = added[data.state_index] = codes[start]
    added[data.start] = codes
    states = np.hstack([data.states[:, :width], added, data.states[:, width:]])
    encoding = replace(encoding, features=[*encoding.features, *(Feature(each.column, each.labels) for each in by)])
    return replace(data, states=states, levels=encoding.levels), encoding


def _without_luck(values: Values, gaps: dict[str, float], reward: str, honest: Estimate) -> Values:
    """A learned policy's values, moved as cross-fitting moved its value on the reward.

    The search favoured lucky rows. Another estimate shares that luck as far as its errors go with the reward's.
    `gaps` are what each outcome gains where the policy changes with the steps left.
    """
    own = values[reward, ()]
    luck, size = own.value + gaps[reward] - honest.value, float(own.errors @ own.errors)

    def corrected(outcome: str, segment: Segment, estimate: Estimate) -> Estimate:
        errors: Floats = estimate.errors
        shift = luck * float(errors @ own.errors) / size if size else 0.0
        doubt = CORRECTED * np.hypot(shift, gaps[outcome] * bool(segment))
        allowance = float(np.hypot(estimate.bias_allowance, doubt))
        return replace(estimate, value=estimate.value + gaps[outcome] - shift, bias_allowance=allowance)

    return {key: corrected(*key, estimate) for key, estimate in values.items()} | {(reward, ()): honest}


def _ranking(values: dict[str, Estimate], segment: Segment, segments: list[Segment], minimise: bool) -> Ranking:
    """A policy is ruled out if any other beats it. The true best has to survive a test against each of the others, in
    each segment, so the intervals are widened by Bonferroni.
    """
    gains = {name: -each if minimise else each for name, each in values.items()}
    best = max(gains, key=lambda name: gains[name].value)
    rivals = [name for name in values if values[name] is not values[best]]
    tests = max(len({id(values[name]) for name in rivals}), 1) * (len(segments) - 1 if segment else 1)
    widening = -ndtri(0.025 / tests) / Z

    def is_beaten(name: str) -> bool:
        leads = (each - gains[name] for each in gains.values())
        return any(lead.value - lead.downside > widening * lead.margin for lead in leads)

    return Ranking(segment=dict(segment), best=best, tied=[name for name in rivals if not is_beaten(name)])
