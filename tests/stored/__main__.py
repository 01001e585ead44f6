"""Writes the format of whichever code is on the path, so it imports only what every release has."""

import gzip
import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from alembic.script import ScriptDirectory

import kbb
from benchmarks.server import serving
from benchmarks.soak import COLUMNS
from kbb.examples import subscribers
from kbb.models.artifact import VERSION
from service.backup import backup
from service.settings import Settings
from tests.jobs.helpers import quick

SMALL = {"features": 4, "rounds": 2}


def upload(server, table):
    pq.write_table(table, file := io.BytesIO())
    return {"dataset": server.upload("log.parquet", file.getvalue())["id"], "gamma": 0.9}


def customers(server):
    """Continuous states, under each kind of policy. The last state is unlike the data."""
    table = subscribers(customers=15)
    level = table["engagement"].to_numpy()
    more = {"may_discount": level < 0.7, "p_none": level, "p_email": 1 - level, "spend": level[::-1] * 3}
    # These have no role, and must not gain one from their names.
    more |= dict.fromkeys(("count", "length", "period"), np.arange(len(level)) % 3 + 1)
    table = pa.table(dict(zip(table.column_names, table.columns, strict=True)) | more)
    states = table.select([*COLUMNS["state"], "proposed", *list(more)[:4]]).slice(0, 4).to_pylist()
    states.append(states[0] | {"engagement": 9.0, "plan": "unheard of"})
    log = upload(server, table) | {"columns": COLUMNS, "options": SMALL}
    offers = log | {"columns": COLUMNS | {"action": "offer"}}
    plain = log | {"columns": offers["columns"] | {"state": "engagement"}, "options": {"features": 0, "rounds": 0}}
    limited = plain | {"columns": plain["columns"] | {"allowed": {"discount": "may_discount"}}}
    yield "logged", offers, states
    yield "fvi", log | {"columns": COLUMNS | {"state": "engagement"}, "method": "fvi", "options": {"rounds": 2}}, states
    yield "optimal", offers | {"policy": {"kind": "optimal"}}, states
    yield "uniform", limited | {"policy": {"kind": "uniform"}}, states
    yield "action column", plain | {"policy": {"kind": "columns", "action": "proposed"}}, states
    chances = {"kind": "columns", "probabilities": {"none": "p_none", "email": "p_email"}}
    yield "probability columns", plain | {"policy": chances}, states
    yield "borrowed", plain | {"policy": {"kind": "model", "model": "action column"}}, states
    spending = COLUMNS | {"action": "spend", "continuous_action": True}
    yield "control", log | {"columns": spending, "policy": {"kind": "constant", "action": 1.5}}, states


def shops(server):
    """A category too large for a column for each level."""
    rng = np.random.default_rng(0)
    shop, stock = rng.integers(0, 120, 600), rng.integers(0, 100, (2, 600)) / 100
    names = [f"shop {number}" for number in shop]
    pairs = {"shop": names, "stock": stock[0], "next_shop": names, "next_stock": stock[1], "reward": shop % 7}
    request = upload(server, pa.table(pairs)) | {"columns": {"state": ["shop", "stock"]}, "options": SMALL}
    yield "large category", request, [{"shop": name, "stock": 0.5} for name in (*names[:3], "new shop")]


def finite(server):
    yield "chain", quick(server), [{"state": "A"}, {"state": "B"}]
    rng = np.random.default_rng(0)
    state, action, following = rng.integers(0, 2, (3, 80))
    labels = np.array(["low", "high"])
    pairs = {"state": labels[state], "action": np.array(["wait", "sell"])[action], "next_state": labels[following]}
    pairs |= {"reward": 5 * (state == action) + rng.integers(0, 3, 80)}
    log = upload(server, pa.table(pairs))
    states = [{"state": label} for label in ("low", "high", "unheard of")]
    table = {"low": {"wait": 0.75, "sell": 0.25}, "high": {"sell": 1}}
    yield "finite, logged", log, states
    yield "finite, optimal", log | {"policy": {"kind": "optimal"}}, states
    yield "finite, table", log | {"policy": {"kind": "table", "probabilities": table}}, states
    demand = {"demand": labels[rng.integers(0, 2, 80)], "next_demand": labels[rng.integers(0, 2, 80)]}
    log = upload(server, pa.table(pairs | demand)) | {"columns": {"state": ["state", "demand"]}}
    yield "finite, two columns", log, [each | {"demand": "low"} for each in states]


def specs(server):
    def posted(**spec):
        return {"mdp": server.call("POST", "/mdps", json=spec)["id"], "gamma": 0.9}

    circle, places = posted(kind="circle", states=5), [{"state": 0}, {"state": 3}]
    yield "circle", circle | {"method": "exact"}, places
    yield "textbook", circle | {"options": {"textbook": True, "rounds": 2, "samples": 100}}, places
    moves = {"state": [0, 0, 3], "action": ["stay", "go", "go"], "next_state": [0, 3, 0], "reward": [1, 0, 5]}
    yield "tabular", posted(kind="tabular", probability=[1, 1, 1], **moves) | {"method": "exact"}, places
    yield "regulator", posted(kind="lqr", seed=1, dimensions=2) | {"method": "exact"}, [{"x0": 0.1, "x1": -0.2}]


def answers_of(server):
    models = {}
    for questions in (customers, shops, finite, specs):
        for name, request, states in questions(server):
            if earlier := request.get("policy", {}).get("model"):
                request["policy"]["model"] = models[earlier]
            job = server.run(**request)
            models[name] = job["model"]
            has_actions = server.call("GET", f"/models/{job['model']}")["actions"]
            include = ["std_errors", *(["q", "actions"] if has_actions else [])]
            asked = {"name": name, "job": job["id"], "request": job["request"], "states": states, "include": include}
            yield asked | {"prediction": server.predict(job["model"], states, include=include)}


head = ScriptDirectory(Path(kbb.__file__).parents[1] / "alembic").get_current_head()
stem = Path(__file__).with_name(f"database-{head}-artifact-{VERSION}")
with serving() as server:
    lines = ",\n".join(map(json.dumps, answers_of(server)))
    backup(Settings(data_dir=server.data_dir), archive := server.folder / "backup.tar")
    stem.with_suffix(".tar.gz").write_bytes(gzip.compress(archive.read_bytes()))
    stem.with_suffix(".json").write_text(f"[\n{lines}\n]\n")
