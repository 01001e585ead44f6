"""The orders of events that real processes seldom hit, played out one by one."""

import math

import pytest
from sqlalchemy import func, select

from kbb.report import Iteration
from service.context import Context
from service.jobs import store
from service.jobs.schemas import JobError
from service.jobs.tables import JobRow
from service.jobs.tasks import Fitted
from service.models.tables import ModelRow
from service.settings import Settings
from service.worker.attempt import MAX_LOSSES, Attempt, Backlog

FITTED = Fitted({}, b"artifact")


@pytest.fixture
def context(tmp_path, backends):
    context = Context(Settings(data_dir=tmp_path, **backends))
    context.migrate()
    with context.database.session() as session:
        request = {"dataset": "ds_1", "gamma": 0.5}
        session.add(JobRow(id="job_1", kind="fit", request=request, fingerprint="", source="ds_1"))
    return context


def backlog(*residuals):
    made = Backlog()
    for number, residual in enumerate(residuals, 1):
        made.add(Iteration(iteration=number, seconds=0, samples=0, bellman_residual=residual, policy_value=0))
    return made


def outcome(context):
    """The job's status, and how many models and iterations there are."""
    with context.database.session() as session:
        models = session.scalar(select(func.count(ModelRow.id)))
        return JobRow.get(session, "job_1").status, models, len(store.iterations_after(session, "job_1"))


def test_an_attempt_that_is_delivered_twice_runs_once(context):
    assert Attempt(context, "job_1", 1, "a").claim()
    assert not Attempt(context, "job_1", 1, "b").claim()


def test_each_write_can_be_repeated_if_its_answer_is_lost(context):
    attempt = Attempt(context, "job_1", 1, "a")
    assert attempt.claim() and attempt.claim()
    assert attempt.record(backlog(1)) and attempt.record(backlog(1, 2))
    assert attempt.succeed(backlog(1, 2, 3), FITTED) and attempt.succeed(backlog(1, 2, 3), FITTED)
    assert outcome(context) == ("succeeded", 1, 3)


def test_a_row_that_is_reported_again_is_replaced(context):
    attempt = Attempt(context, "job_1", 1, "a")
    attempt.claim()
    attempt.record(backlog(1, 2, 3))
    attempt.record(backlog(4, 5))
    with context.database.session() as session:
        assert [row.bellman_residual for row in store.iterations_after(session, "job_1")] == [4, 5, 3]


def test_a_superseded_attempt_changes_nothing(context):
    stale, current = Attempt(context, "job_1", 1, "a"), Attempt(context, "job_1", 2, "a")
    stale.claim()
    stale.record(backlog(1, 2, 3))
    stale.give_up(Backlog(), "loss")
    assert not stale.claim()
    assert current.claim()

    assert not stale.record(backlog(1))
    assert not stale.succeed(backlog(1), FITTED)
    stale.fail(backlog(1), JobError(code="time_limit", detail=""))
    stale.give_up(backlog(1), "crash")
    assert outcome(context) == ("running", 0, 0)


def test_a_job_that_is_cancelled_as_it_ends_has_no_model(context):
    attempt = Attempt(context, "job_1", 1, "a")
    attempt.claim()
    with context.database.session() as session:
        store.cancel(session, "job_1")
    assert not attempt.succeed(backlog(1), FITTED)
    assert outcome(context) == ("cancelled", 0, 0)


@pytest.mark.parametrize(("reason", "status"), [("shutdown", "queued"), ("loss", "failed")])
def test_restarts_never_use_a_job_up_but_lost_workers_do(context, reason, status):
    for number in range(1, MAX_LOSSES + 1):
        attempt = Attempt(context, "job_1", number, "a")
        assert attempt.claim()
        attempt.give_up(Backlog(), reason)
    assert outcome(context)[0] == status


@pytest.mark.parametrize("last", [math.inf, math.nan])
def test_a_diverging_run_keeps_its_log(context, last):
    attempt = Attempt(context, "job_1", 1, "a")
    attempt.claim()
    attempt.fail(backlog(1e300, last), JobError(code="diverged", detail=""))
    assert outcome(context) == ("failed", 0, 2)
    assert '"bellman_residual":null' in store.get_job(context, "job_1").model_dump_json()
