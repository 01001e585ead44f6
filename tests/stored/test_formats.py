import io
import json
import re
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel
from sqlalchemy import select

import kbb
from kbb.question import Columns
from service.backup import restore
from service.context import Context
from service.datasets.service import open_table
from service.datasets.tables import DatasetRow
from service.jobs.store import get_job
from service.jobs.tasks import Inputs, check_fit
from service.models.service import read_artifact
from service.settings import Settings

FOLDER = Path(__file__).parent
ANSWERS = {file.stem: json.loads(file.read_text()) for file in sorted(FOLDER.glob("*.json"))}
each_answer = pytest.mark.parametrize(
    ("format", "answer"),
    [pytest.param(format, each, id=f"{format}: {each['name']}") for format in ANSWERS for each in ANSWERS[format]],
)

FIRST_FORMAT = "database-0001-artifact-1"
FIRST_PARTS = """
    advantage behaviour chooser.largest_q encoding expansion feature finite_chooser finite_index finite_values greedy
    inputs level_means linear_value permissions policy.action_column policy.borrowed policy.control policy.fixed
    policy.learned policy.probability_columns policy.state_table predictor smooth spec.actions spec.quadratic
    spec.values support.cloud support.listed support.region textbook.averages textbook.combination tree_value trees
"""


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """`opened(format)` is a service restored from that format's backup, and migrated."""

    @cache
    def open_format(format):
        restore(settings := Settings(data_dir=tmp_path_factory.mktemp("stored")), FOLDER / f"{format}.tar.gz")
        (context := Context(settings)).migrate()
        return context

    return open_format


def model_file(context, answer):
    model = get_job(context, answer["job"]).model
    with context.database.session() as session:
        return read_artifact(session, model)


def changes(stored, now):
    """The fields in which a model differs from its stored JSON. One added since must be at its default, or unused."""
    dumped = now.model_dump(mode="json")
    yield from stored.keys() - dumped.keys()
    for name, field in type(now).model_fields.items():
        value = getattr(now, name)
        if name not in stored:
            unused = isinstance(now, Columns) and value in ("", [])
            if not unused and value != field.get_default(call_default_factory=True):
                yield name
        elif isinstance(value, BaseModel) and stored[name] is not None:
            yield from (f"{name}.{inner}" for inner in changes(stored[name], value))
        elif dumped[name] != stored[name]:
            yield name


def test_the_first_format_holds_every_part_that_was_released(opened):
    found = set()
    for answer in ANSWERS[FIRST_FORMAT]:
        manifest = zipfile.ZipFile(io.BytesIO(model_file(opened(FIRST_FORMAT), answer))).read("model.json").decode()
        found |= set(re.findall(r'"part": "(.+?)"', manifest))
        assert json.loads(manifest)["version"] == 1
    assert found == set(FIRST_PARTS.split())


@each_answer
def test_a_stored_model_gives_the_same_predictions(format, answer, opened):
    loaded, then = kbb.load(model_file(opened(format), answer)), answer["prediction"]
    for model in (loaded, kbb.load(loaded.to_bytes())):
        now = model.predict(answer["states"], include=answer["include"])
        assert (now.in_support.tolist(), now.actions) == (then["in_support"], then.get("actions"))
        for name in {"values", *answer["include"]} - {"actions"}:
            numbers, expected = getattr(now, name), np.array(then[name], float)
            numbers = np.where(np.isfinite(numbers), numbers, np.nan)  # JSON has null for these
            # Features are float32, whose last bits differ between processors.
            assert numbers == pytest.approx(expected, rel=1e-4, nan_ok=True), name


@each_answer
def test_a_stored_request_still_asks_the_same(format, answer, opened):
    request = get_job(context := opened(format), answer["job"]).request
    assert not list(changes(answer["request"], check_fit(Inputs.of(context, request), request).request))


def test_only_a_new_fields_default_is_tolerated():
    stored = Columns(reward="revenue").model_dump(mode="json", exclude={"weight"})
    assert not list(changes(stored, Columns(reward="revenue")))
    assert not list(changes(stored, Columns(reward="revenue", weight="")))
    assert list(changes(stored, Columns(reward="revenue", weight="count"))) == ["weight"]
    assert list(changes(stored, Columns())) == ["reward"]
    assert list(changes(stored | {"gone": None}, Columns(reward="revenue"))) == ["gone"]


@pytest.mark.parametrize("format", ANSWERS)
def test_each_stored_dataset_is_its_own_family_and_opens_whole(opened, format):
    context = opened(format)
    with context.database.session() as session:
        for row in session.scalars(select(DatasetRow)):
            table = open_table(context.storage, row)
            assert (row.family, row.unshared_keys(session)) == (row.id, [f"datasets/{row.id}"])
            assert len(table.column(table.names[0])) == row.info["rows"] > 0
