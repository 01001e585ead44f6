import gzip
import io
import json

import pyarrow.parquet as pq

from benchmarks.server import serving
from benchmarks.soak import COLUMNS
from kbb.examples import subscribers
from service.backup import backup
from service.settings import Settings
from tests.jobs.helpers import quick
from tests.stored import CURRENT, FOLDER


def questions(server):
    """(request, states) for a finite log, a continuous one, a learned policy and a spec."""
    table = subscribers(customers=30)
    pq.write_table(table, file := io.BytesIO())
    log = {"dataset": server.upload("log.parquet", file.getvalue())["id"], "gamma": 0.9, "columns": COLUMNS}
    log["options"] = {"features": 20}
    states = table.select(COLUMNS["state"]).slice(0, 5).to_pylist()
    circle = server.call("POST", "/mdps", json={"kind": "circle", "states": 5})["id"]
    yield quick(server), [{"state": "A"}, {"state": "B"}]
    yield log, states
    yield log | {"columns": COLUMNS | {"action": "offer"}, "policy": {"kind": "optimal"}}, states
    yield {"mdp": circle, "gamma": 0.9, "method": "exact"}, [{"state": 0}, {"state": 3}]


with serving() as server:
    answers = []
    for request, states in questions(server):
        job = server.run(**request)
        answers.append({"job": job["id"], "states": states, "values": server.predict(job["model"], states)["values"]})
    backup(Settings(data_dir=server.data_dir), archive := server.folder / "backup.tar")
    (FOLDER / f"{CURRENT}.tar.gz").write_bytes(gzip.compress(archive.read_bytes()))
    (FOLDER / f"{CURRENT}.json").write_text(json.dumps(answers, indent=1) + "\n")
