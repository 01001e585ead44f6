"""A study of the question's policy under its goal and limits, with all that helps to decide for or against it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kbb.core.objective import Objective
from kbb.core.results import Log
from kbb.core.transitions import Transitions
from kbb.data import Prepared
from kbb.data.actions import budget_of
from kbb.decisions.comparisons import Comparer, Contender, of_alternative
from kbb.decisions.drivers import choice_importance, indicators, some_rows
from kbb.decisions.goal import negated_evaluation, negated_findings, negated_stages, negating_log
from kbb.decisions.imitation import stand_in_for
from kbb.decisions.limits import Limited
from kbb.decisions.next_log import episodes_to_settle, experiments
from kbb.decisions.robustness import robustness, strongest_column
from kbb.decisions.visits import policy_shares, taken_shares
from kbb.functions.costs import Priced
from kbb.functions.rules import Called
from kbb.history.estimators import estimator_for
from kbb.history.fitting import Past, remembering
from kbb.question import LOGGED, OWN, OptimalPolicy, naming_alternative
from kbb.report import BudgetUse, Caveat
from kbb.trust.study import Answer, Study, Whole, study

POINT = 0.01  # of a budget


def decide(prepared: Prepared, past: Past, log: Log, whole: Whole | None = None) -> Study:
    found = _towards_goal(prepared, past, log, whole)
    episodes = prepared.usage.episodes or prepared.usage.transitions
    _describe_choices(found, prepared)
    findings, own = found.findings, Answer(found.asked, found.evaluation, found.estimate)
    if found.baseline and findings.lift:
        findings.robustness = robustness(own, found.baseline)
        findings.strongest_column = strongest_column(own, past.encoding)
        findings.episodes_to_settle = episodes_to_settle(findings.lift, episodes)
    if found.asked.target is not None and "thin_overlap" in findings.warning_codes:
        findings.experiments = experiments(found.asked, found.evaluation, prepared.encoding, _rng(prepared))
    if prepared.question.compares:
        comparer = Comparer(
            prepared, lambda data, encoding: estimator_for(data, prepared.question, encoding, _rng(prepared), False)
        )
        findings.comparisons, findings.rankings = comparer.compare(_contenders(found, prepared, past), episodes)
        findings.warn(*comparer.caveats)
    if isinstance(prepared.policy, Called):
        prepared.policy.stand_in = stand_in_for(prepared.transitions)
    return found


def _rng(prepared: Prepared) -> np.random.Generator:
    return np.random.default_rng(prepared.question.seed)


def _towards_goal(prepared: Prepared, past: Past, log: Log, whole: Whole | None = None) -> Study:
    searches = prepared.question.goal == "minimise" and isinstance(prepared.question.policy, OptimalPolicy)
    if not (searches or (prepared.chosen_by and prepared.chosen_by.minimises)):
        return _within_limits(prepared, past, log, whole)
    reward = past.data.reward
    found = _within_limits(prepared, replace(past, data=replace(past.data, reward=-reward)), negating_log(log))

    def negated(answer: Answer) -> Answer:
        return Answer(replace(answer.asked, reward=reward), negated_evaluation(answer.evaluation), -answer.estimate)

    own, findings = negated(Answer(found.asked, found.evaluation, found.estimate)), negated_findings(found.findings)
    for use in findings.budgets:
        use.value_of_a_point = 0 - use.value_of_a_point
    baseline, stages = found.baseline and negated(found.baseline), negated_stages(found.stages)
    return replace(found, **own._asdict(), findings=findings, baseline=baseline, stages=stages)


def _within_limits(prepared: Prepared, past: Past, log: Log, whole: Whole | None = None) -> Study:
    question, policy, rng = prepared.question, prepared.question.policy, _rng(prepared)
    if not isinstance(policy, OptimalPolicy) or not (policy.depth or policy.budget):
        return study(
            past.data, question, past.encoding, rng, log, past.logged, chosen_by=prepared.chosen_by, whole=whole
        )
    actions, cautious = prepared.encoding.actions, getattr(question.options, "cautious", True)
    served, unserved = (estimator_for(past.data, question, past.encoding, rng, each) for each in (True, False))
    limited = Limited(served, unserved, prepared.encoding, policy.depth, budget_of(policy, actions), cautious, rng)
    found = study(past.data, question, past.encoding, rng, log, past.logged, limited)
    best, steps = limited.found, float(found.evaluation.occupancy.sum())
    prices, shares = best.prices if best else np.zeros(len(actions)), policy_shares(found.asked, found.evaluation)
    found.findings.rules = best.rules if best else None
    found.findings.budgets = [
        BudgetUse(action=action, budget=budget, used=used, value_of_a_point=POINT * steps * price)
        for action, budget, used, price in zip(actions, limited.budget, shares, prices, strict=True)
        if budget < 1
    ]
    if isinstance(found.chooser, Priced) and found.chooser.mix:
        text = (
            "The budget covers only some of the steps in certain states, so the policy draws its action there. Act on "
            "a prediction's `probabilities`: its `actions` keep within the budget, but leave part of it unspent."
        )
        found.findings.warn(Caveat("mixed_actions", text))
    return found


def _describe_choices(found: Study, prepared: Prepared) -> None:
    asked, features = found.asked, prepared.encoding.features
    actions, taken = prepared.taken or (prepared.encoding.actions, asked.taken)
    if not actions:
        return
    rows = some_rows(len(asked), len(features))
    by_rows = asked.target is None or bool(found.stages and found.stages.choosers)
    shares = taken_shares(taken, len(actions), found.evaluation) if by_rows else policy_shares(asked, found.evaluation)
    choices = indicators(taken[rows]) if asked.target is None else asked.target[asked.state_index[rows]]
    found.findings.action_shares = dict(zip(actions, shares.tolist(), strict=True))
    found.findings.choice_importance = choice_importance(asked.states[asked.state_index[rows]], choices, features)


def _contenders(found: Study, prepared: Prepared, past: Past) -> dict[str, Contender]:
    """The job's policy first and the logged one last, unless that has no value."""
    logged = None
    if found.baseline:
        encoding = replace(past.encoding, controls=past.recall.features if past.recall else [])
        logged = Contender(found.baseline.asked, encoding, LOGGED, found.baseline)
    elif prepared.question.policy and prepared.question.policy.kind == "logged":
        logged = replace(_studied(found, past, OWN), family=LOGGED)

    def contender(name: str, each: Prepared, its: Study | None = None) -> Contender | None:
        assert each.question.policy
        if each.question.policy.kind == "logged":
            return logged
        its_past = past if its else _past_of(each, past)
        if its is None and isinstance(each.question.policy, OptimalPolicy):
            with naming_alternative(name):
                its = _towards_goal(each, its_past, Log())
            found.findings.warn(*of_alternative(name, [c for c in its.findings.caveats if c not in known]))
        if its is None:
            asked = replace(its_past.data, objective=Objective(each.question.options.horizon))
            return Contender(asked, its_past.encoding, _family(asked, name))
        fell_back = logged and its.chooser and its.baseline and its.estimate.value == its.baseline.estimate.value
        return logged if fell_back else _studied(its, its_past, name)

    known = found.findings.caveats
    named = {OWN: contender(OWN, prepared, found)}
    named |= {name: contender(name, each) for name, each in prepared.alternatives.items()} | {LOGGED: logged}
    return {name: each for name, each in named.items() if each}


def _studied(found: Study, past: Past, name: str) -> Contender:
    known, staged = Answer(found.asked, found.evaluation, found.estimate), bool(found.stages and found.stages.choosers)
    return Contender(found.asked, past.encoding, _family(found.asked, name), known, bool(found.chooser), staged)


def _family(asked: Transitions, name: str) -> str:
    """A continuous action is part of the state, so each such policy has states of its own."""
    return name if asked.action is None else ""


def _past_of(alternative: Prepared, past: Past) -> Past:
    """With the history that was found for the job's own policy."""
    if alternative.logged is not None:
        return remembering(alternative)
    own = past.data
    data = replace(alternative.transitions, states=own.states, levels=own.levels, remembered=own.remembered)
    return replace(past, data=data, encoding=replace(past.encoding, actions=alternative.encoding.actions))
