"""From a spec and a question to a model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from kbb.core.chain import EndlessReward
from kbb.core.graph import LEAK
from kbb.core.results import Log
from kbb.decisions.goal import negated_findings, negated_stages, negating_log
from kbb.errors import InputError, LimitError
from kbb.functions.costs import Negated
from kbb.functions.policies import Learned, Rule
from kbb.functions.predictor import Predictor
from kbb.mdp.base import Mdp
from kbb.mdp.exact import exact, value_iteration
from kbb.mdp.finite import FiniteMdp
from kbb.mdp.finite_task import FiniteTask
from kbb.mdp.policy import SAMPLE_A_LOG, check_kind, policy_table
from kbb.mdp.shares import action_shares
from kbb.mdp.system import QuadraticSystem
from kbb.mdp.system_task import SystemTask
from kbb.mdp.task import Task
from kbb.models.model import Model
from kbb.options import ExactOptions, SampledOptions
from kbb.question import LoggedPolicy, OptimalPolicy, Question
from kbb.report import Caveat, Iteration

SAMPLES_PER_PAIR = 20
MOST_SAMPLES = 10_000_000
MOST_TEXTBOOK_CELLS = 50_000_000  # of LSTD's features: samples times rounds
TEXTBOOK_ROUNDS, MOST_TEXTBOOK_ROUNDS = 30, 1000
PROFILE_STATES = 5000


def check(mdp: Mdp, question: Question, policy_model: Model | None = None) -> Question:
    """Raise whatever can be known without solving. Returns the question with every default filled in."""
    return _prepare(mdp, question, policy_model)[0]


def solve(
    mdp: Mdp,
    question: Question,
    *,
    policy_model: Model | None = None,
    on_iteration: Callable[[Iteration], None] | None = None,
) -> Model:
    """Answer the question. `policy_model` is the model that a `model` policy names."""
    question, task = _prepare(mdp, question, policy_model)
    encoding, log = task.encoding, Log(on_iteration)
    policy: Rule | None = task.rule
    served_log, log = log, negating_log(log) if _seeks_least(question) else log
    with naming_endless(mdp):
        if isinstance(question.options, ExactOptions):
            method = exact if question.method == "exact" else value_iteration
            answer, findings = method(task, question.options, log)
        else:
            from kbb.mdp import sampled  # only these methods need the learners, which are slow to import

            if _is_textbook(question):
                answer, findings = sampled.fit_textbook(task, question, log)
                encoding, policy = replace(encoding, actions=[]), None
            else:
                answer, findings = sampled.fit(task, question, log)
    findings.warn(*(Caveat("spec", text) for text in mdp.info.warnings), first=True)
    if isinstance(task, FiniteTask) and encoding.actions:
        findings.action_shares = action_shares(task, answer, question.options.horizon)
    policy = Learned(answer.chooser, len(encoding.actions)) if answer.chooser else policy
    states, shown = task.probe[0], slice(None, None, 1 + len(task.probe[0]) // PROFILE_STATES)
    sample = states[shown], np.asarray(task.estimates(answer.value))[shown]
    if _seeks_least(question):
        answer = replace(answer, value=Negated(answer.value), stages=negated_stages(answer.stages))
        findings, sample = negated_findings(findings), (sample[0], -sample[1])
    predictor = Predictor(encoding, answer.value, policy, stages=answer.stages, minimises=question.goal == "minimise")
    return Model.build(question, predictor, findings, served_log.rows, sample)


def _seeks_least(question: Question) -> bool:
    """Such a question is answered for the negated rewards."""
    return question.goal == "minimise" and isinstance(question.policy, OptimalPolicy)


@contextmanager
def naming_endless(mdp: Mdp) -> Iterator[None]:
    try:
        yield
    except EndlessReward as endless:
        assert isinstance(mdp, FiniteMdp)
        raise InputError(
            "endless_reward",
            f"State {mdp.states[endless.state]!r} earns rewards for ever, so at gamma 1 it has no finite value. Use a "
            "gamma below 1, set `horizon` in the options, or mark the entries that end an episode as terminal.",
        ) from None


def _prepare(mdp: Mdp, question: Question, policy_model: Model | None) -> tuple[Question, Task[Any]]:
    if named := question.columns.model_dump(exclude_defaults=True, exclude={"reward_on"}):  # stored requests set it
        raise InputError("bad_columns", f"`columns.{next(iter(named))}` is for a dataset. For a spec, leave it out.")
    if question.compares:
        raise InputError("needs_dataset", f"`alternatives`, `outcomes` and `segments` need a dataset. {SAMPLE_A_LOG}")
    policy = question.policy or (OptimalPolicy() if len(mdp.info.actions) > 1 else LoggedPolicy())
    check_kind(mdp, policy)
    question = question.model_copy(update={"policy": policy})
    if isinstance(question.options, SampledOptions):
        question.options = _sampling_options(mdp, question, question.options)
    endless = question.gamma >= 1 - LEAK and not question.options.horizon

    if isinstance(mdp, QuadraticSystem):
        if _seeks_least(question):
            raise InputError("bad_policy", "This system's `optimal` policy maximises its reward. Leave out `goal`.")
        if endless:
            raise InputError(
                "endless_reward",
                "This system never ends, so at gamma 1 it has no finite value. Use a gamma below 1, or set `horizon` "
                "in the options.",
            )
        return question, SystemTask(mdp, question.gamma, scaled=isinstance(question.options, SampledOptions))

    assert isinstance(mdp, FiniteMdp)
    if isinstance(policy, OptimalPolicy):
        mdp = replace(mdp, reward=-mdp.reward) if _seeks_least(question) else mdp
        task = FiniteTask(mdp, question.gamma, None if mdp.info.actions else mdp.allowed.astype(float))
    else:
        task = FiniteTask(mdp, question.gamma, policy_table(mdp, policy, policy_model))
    if endless:
        with naming_endless(mdp):
            task.refuse_endless()
    return question, task


def _is_textbook(question: Question) -> bool:
    return getattr(question.options, "textbook", False)


def _sampling_options(mdp: Mdp, question: Question, options: SampledOptions) -> Any:
    """The options, with the defaults that suit a spec. No logged policy is there to be cautious about leaving."""
    pairs = int(mdp.allowed.sum()) if isinstance(mdp, FiniteMdp) else 0
    defaults = {"cautious": False, "samples": min(max(options.samples, SAMPLES_PER_PAIR * pairs), MOST_SAMPLES)}
    if _is_textbook(question):
        defaults["rounds"] = TEXTBOOK_ROUNDS
    options = options.model_copy(update={key: defaults[key] for key in defaults.keys() - options.model_fields_set})
    if _is_textbook(question):
        _check_textbook(mdp, question, options)
    elif options.samples < pairs:
        raise InputError(
            "too_few_samples",
            f"`samples` is {options.samples:,}, too few to try each of the spec's {pairs:,} state-action pairs. "
            "Raise it, or use the method `exact`.",
        )
    return options


def _check_textbook(mdp: Mdp, question: Question, options: Any) -> None:
    if isinstance(question.policy, OptimalPolicy) and mdp.info.actions:
        raise InputError(
            "bad_policy", "`textbook` evaluates a given policy. Set `policy` to `uniform`, `constant` or `table`."
        )
    if options.horizon:
        raise InputError("bad_options", "`textbook` has no finite horizon. Leave out `textbook` or `horizon`.")
    if not 1 <= options.rounds <= MOST_TEXTBOOK_ROUNDS:
        raise InputError("bad_options", f"With `textbook`, give `rounds` from 1 to {MOST_TEXTBOOK_ROUNDS}.")
    if (cells := options.samples * options.rounds) > MOST_TEXTBOOK_CELLS:
        raise LimitError(
            "too_large",
            f"With `textbook`, `samples` times `rounds` is {cells:,}, and the limit is {MOST_TEXTBOOK_CELLS:,}. "
            "Lower one of them.",
        )
