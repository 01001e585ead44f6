import json

import pytest

import kbb
from service.backup import restore
from service.context import Context
from service.jobs.store import get_job
from service.jobs.tasks import Inputs, check_fit
from service.models.service import read_artifact
from service.settings import Settings
from tests.stored import CURRENT, FOLDER


@pytest.mark.parametrize("format", sorted({CURRENT, *(file.stem for file in FOLDER.glob("*.json"))}))
def test_stored_data_still_opens_and_gives_the_same_predictions(format, tmp_path):
    restore(settings := Settings(data_dir=tmp_path), FOLDER / f"{format}.tar.gz")
    context = Context(settings)
    context.migrate()
    for answer in json.loads((FOLDER / f"{format}.json").read_text()):
        job = get_job(context, answer["job"])
        with context.database.session() as session:
            model = kbb.load(read_artifact(session, job.model))
        # Features are float32, whose last bits differ between processors.
        assert model.predict(answer["states"]).values == pytest.approx(answer["values"], rel=1e-4)
        assert check_fit(Inputs.of(context, job.request), job.request).request == job.request
