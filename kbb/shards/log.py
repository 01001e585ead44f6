"""A large table as shards that are all read alike, or the reason why it must be held in memory after all."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kbb.data import Prepared, prepare, resolve
from kbb.data.meaning import read_roles
from kbb.errors import InputError
from kbb.estimators.tabular.states import is_finite
from kbb.functions.encoding import Feature
from kbb.functions.predictor import Predictor
from kbb.question import Columns, Question
from kbb.report import Headway
from kbb.shards.census import Census, total
from kbb.shards.spill import Shards, spill
from kbb.shards.workplace import Workplace
from kbb.tables import Table

FEWEST_SHARDS = 8  # a smaller table is fitted in memory
FEWEST_EPISODES = 200  # in a shard, for it to be a fair sample of the log
EPISODES_PER_SHARD_COUNT = 4  # see `_refuse_unfair`
POLICIES = ("logged", "uniform", "constant", "columns", "table", "rules")
# Refusals for a lack of something, which the rest of the table may have.
OF_A_LACK = ("action_never_logged", "no_transitions", "no_start", "bad_role", "bad_policy", "bad_propensity")

logger = logging.getLogger(__name__)


class NeedsAllRows(Exception):
    """The question cannot be answered shard by shard."""


@dataclass(frozen=True)
class Reader:
    """Prepares any shard as the first was. It is all that a worker needs for that."""

    shards: Shards
    question: Question  # with every role settled
    policy_model: Predictor | None
    actions: list[str]
    features: list[Feature] | None = None  # None until every shard's labels are known
    taken: list[str] | None = None  # likewise, for `Prepared.taken`

    def __call__(self, shard: int) -> Prepared:
        prepared = prepare(self.shards.table(shard), self.question, self.policy_model, True, self.features)
        if prepared.encoding.actions != self.actions:
            raise NeedsAllRows("some action is too rare to be in every shard")
        if self.features is None:
            return prepared
        if self.taken is None or prepared.taken is None:
            return replace(prepared, taken=None)
        own, codes = prepared.taken
        return replace(prepared, taken=(self.taken, np.array([self.taken.index(each) for each in own])[codes]))


@dataclass(frozen=True)
class ShardedLog:
    sample: Prepared  # the first shard's transitions, with the whole log's usage and labels
    read: Reader
    census: Census
    workplace: Workplace


@contextmanager
def in_shards(
    table: Table, question: Question, policy_model: Predictor | None, workplace: Workplace
) -> Iterator[ShardedLog | None]:
    """The table in shards, every row of which has been checked. None if it is small, or must be held whole."""
    with ExitStack() as shards_kept:
        log = None
        try:
            if table.rows >= FEWEST_SHARDS * workplace.shard_rows:
                log = _sharded(table, question, policy_model, workplace, shards_kept)
        except NeedsAllRows as reason:
            logger.warning("All %s rows are held in memory, because %s.", f"{table.rows:,}", reason)
            shards_kept.close()
        del table  # which a fit in memory lets go of
        yield log


def _sharded(
    table: Table, question: Question, policy_model: Predictor | None, workplace: Workplace, kept: ExitStack
) -> ShardedLog:
    asked = resolve(table.info, question)
    _refuse_unsuited(asked)
    episode = asked.columns.episode or None
    if episode is None:
        _refuse_chained(next(table.slices(workplace.shard_rows)), question.columns, asked)

    def on_rows(rows: int) -> None:
        workplace.report(Headway(stage="grouping", done=rows, total=table.rows))

    count = math.ceil(table.rows / workplace.shard_rows)
    shards = spill(table, episode, count, *kept.enter_context(workplace.folder()), on_rows)
    if shards.sizes.max() > 2 * shards.sizes.mean() or shards.sizes.min() < shards.sizes.mean() / 2:
        raise NeedsAllRows("some episodes are too long for a shard")
    with _of_one_shard():
        first = prepare(shards.table(0), question, policy_model)
        _refuse_unfair(first, episode, count)
        read = Reader(shards, first.question, policy_model, first.encoding.actions)
        census = total(list(workplace.map(partial(_census, read), range(count), count, "checking")))
    if not first.transitions.reward.std() and np.ptp(census.rewards):
        raise NeedsAllRows("its rewards are too rare for a shard to show them")
    features = [replace(each, labels=census.labels.get(each.name)) for each in first.encoding.features]
    read = replace(read, features=features, taken=census.taken)
    usage = census.usage.model_copy(update={"layout": first.usage.layout, "roles": first.usage.roles})
    endings = sorted({*first.endings, *(set(census.endings) - set(features[0].labels or []))})
    return ShardedLog(replace(read(0), question=first.question, usage=usage, endings=endings), read, census, workplace)


def _census(read: Reader, shard: int) -> Census:
    return Census.of(read(shard))


@contextmanager
def _of_one_shard() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if error.code in OF_A_LACK:
            raise NeedsAllRows(f"a shard by itself is refused ({error.detail})") from error
        raise InputError(
            error.code, error.detail.replace("The same goes for ", "The same goes for at least ")
        ) from None


def _refuse_unsuited(question: Question) -> None:
    if question.method not in ("kbb", "lstd"):
        raise NeedsAllRows(f"the method is {question.method!r}")
    if question.policy and question.policy.kind not in POLICIES:
        raise NeedsAllRows(f"the policy is {question.policy.kind!r}")
    if question.compares:
        raise NeedsAllRows("it has alternatives, outcomes or segments")
    if question.columns.layout not in (None, "log", "pairs"):
        raise NeedsAllRows(f"the layout is {question.columns.layout!r}")
    if question.columns.count:
        raise NeedsAllRows("rows have counts")


def _refuse_chained(head: Table, given: Columns, asked: Question) -> None:
    """Without ids, only independent pairs may be parted, and the table's first rows show whether they are that."""
    reason = NeedsAllRows("only their order tells episodes apart")
    if not asked.columns.next_state or asked.columns.time:
        raise reason
    try:
        if read_roles(head, given, asked.columns, asked.gamma)[0].is_ordered:
            raise reason
    except InputError:  # the first rows are no fair sample, so only all of them can be refused
        raise reason from None


def _refuse_unfair(first: Prepared, episode: str | None, count: int) -> None:
    columns, data, episodes = first.question.columns, first.transitions, first.usage.episodes
    if (columns.episode or None) != episode or columns.count or (episode is None and episodes):
        raise NeedsAllRows("its episodes or counts were found in its cells; name their column")
    if first.logged is not None:
        raise NeedsAllRows("its actions are continuous")
    if is_finite(data):
        raise NeedsAllRows("its states are finite")
    if first.question.gamma == 1 and not first.question.options.horizon and data.discount.min() == 1:
        raise NeedsAllRows("its endings are too rare for a shard to show them")
    # Where stops are endings unless at the log's edge, each shard takes its own longest episode to be there. That
    # loses one ending in `episodes`, which must be small beside the standard error, 1 / sqrt(episodes * count).
    fewest = max(FEWEST_EPISODES, EPISODES_PER_SHARD_COUNT * count * (columns.stops == "early_endings"))
    if episode and episodes < fewest:
        raise NeedsAllRows("its episodes are too long for a shard to hold many")
