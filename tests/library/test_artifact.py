import io
import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import kbb
from kbb.models import artifact


def edited(data, change, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w", compression) as new:
        manifest = json.loads(old.read(artifact.MANIFEST))
        change(manifest)
        for name in old.namelist():
            new.writestr(name, json.dumps(manifest) if name == artifact.MANIFEST else old.read(name))
    return file.getvalue()


def predictor(manifest):
    return manifest["predictor"]["fields"]


def table_array(manifest):
    return predictor(manifest)["value"]["fields"]["table"]


def test_a_saved_model_is_the_same_model(lifetime_value, subscribers, tmp_path):
    lifetime_value.save(tmp_path / "value.kbb")
    loaded = kbb.load(tmp_path / "value.kbb")
    before, after = (model.predict(subscribers, ["std_errors"]) for model in (lifetime_value, loaded))
    for name in ("values", "in_support", "std_errors"):
        np.testing.assert_array_equal(getattr(before, name), getattr(after, name))
    assert (loaded.summary, loaded.history) == (lifetime_value.summary, lifetime_value.history)
    assert loaded.to_bytes() == lifetime_value.to_bytes()
    assert [path.name for path in tmp_path.iterdir()] == ["value.kbb"]


def test_loading_and_predicting_need_no_solver(lifetime_value, tmp_path):
    lifetime_value.save(tmp_path / "value.kbb")
    program = (
        "import sys, kbb; assert 'numpy' not in sys.modules; "
        "kbb.load(sys.argv[1]).predict({'engagement': 0.5, 'tenure': 1, 'plan': 'plus'}); "
        "print({'xgboost', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path / "value.kbb"], text=True) == "set()\n"


def test_loading_a_model_registers_every_part(lifetime_value, tmp_path):
    lifetime_value.save(tmp_path / "value.kbb")
    files = [path for path in Path(kbb.__file__).parent.rglob("*.py") if "\n@part(" in path.read_text()]
    program = "import sys, kbb; kbb.load(sys.argv[1]); print(len(kbb.functions.parts.PARTS))"
    registered = int(subprocess.check_output([sys.executable, "-c", program, tmp_path / "value.kbb"]))
    assert registered == sum(path.read_text().count("\n@part(") for path in files)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda manifest: manifest.update(version=99), "version 99"),
        (lambda manifest: manifest.update(format="other"), "not a kbb model"),
        (lambda manifest: manifest["predictor"].update(part="os.system"), "'os.system'"),
        (lambda manifest: manifest.update(predictor=None), "not a kbb model"),
        (lambda manifest: manifest["summary"]["dict"].update(warnings=["\ud800"]), "surrogates"),
        (lambda manifest: manifest["summary"]["dict"].update(state=["other"]), "other columns"),
        (lambda manifest: predictor(manifest).update(value=[1]), "not a kbb model"),
        (lambda manifest: table_array(manifest).update(dtype="|O"), "type"),
        (lambda manifest: table_array(manifest).update(shape=[10**6, 10**6]), "not a kbb model"),
        (lambda manifest: table_array(manifest).update(shape=[2, 3]), "not a kbb model"),
        (lambda manifest: table_array(manifest).update(array="../elsewhere"), "not a kbb model"),
    ],
)
def test_a_changed_file_is_refused(two_steps, change, named):
    data = kbb.evaluate(two_steps, 0.5, policy="uniform").to_bytes()
    with pytest.raises(kbb.InputError, match=named):
        kbb.load(edited(data, change))


def test_a_declared_size_is_checked_before_it_is_allocated(two_steps):
    data = kbb.evaluate(two_steps, 0.5, policy="optimal").to_bytes()
    with pytest.raises(kbb.InputError, match="more actions"):
        kbb.load(edited(data, lambda manifest: predictor(manifest)["policy"]["fields"].update(n_actions=10**12)))


def test_a_policy_without_its_column_is_refused(two_steps):
    table = two_steps | {"plan": ["go"] * 40, "next_plan": ["go"] * 40}
    data = kbb.evaluate(table, 0.5, policy={"kind": "columns", "action": "plan"}).to_bytes()
    with pytest.raises(kbb.InputError, match="reads other columns"):
        kbb.load(edited(data, lambda manifest: predictor(manifest)["policy"]["fields"].update(column=None)))


def test_other_files_are_refused(two_steps):
    data = kbb.evaluate(two_steps, 0.5).to_bytes()
    flipped = data[:200] + bytes([data[200] ^ 1]) + data[201:]
    for other in (b"", pickle.dumps({}), data[: len(data) // 2], flipped, edited(data, len, zipfile.ZIP_DEFLATED)):
        with pytest.raises(kbb.InputError, match="not a kbb model"):
            kbb.load(other)
