import numpy as np
import pytest

from service.context import Context
from service.settings import Settings
from tests.service.helpers import CHAIN, parquet


@pytest.fixture
def context(tmp_path, backends):
    """An empty database, not yet migrated, and an empty storage."""
    context = Context(Settings(data_dir=tmp_path, **backends))
    yield context
    context.database.engine.dispose()


@pytest.fixture(scope="session")
def chain_model(server):
    """The id of a model with V(A) = 0.9 and V(B) = 1."""
    return server.run(dataset=server.upload("chain.csv", CHAIN)["id"], gamma=0.9)["model"]


@pytest.fixture(scope="session")
def chain_artifact(server, chain_model):
    return server.http.get(f"/v1/models/{chain_model}/artifact").content


@pytest.fixture(scope="session")
def choice_model(server):
    """The id of an optimal policy's model over one-step episodes: `up` earns x, and `down` earns -x."""
    rng = np.random.default_rng(0)
    x, up = rng.uniform(-1, 1, 1000), rng.random(1000) < 0.5
    log = {
        "x": x,
        "plan": rng.choice(["basic", "gold"], 1000),
        "action": np.where(up, "up", "down"),
        "reward": np.where(up, x, -x) + rng.normal(0, 0.01, 1000),
        "terminal": np.ones(1000, bool),
    }
    dataset = server.upload("choices.parquet", parquet(log))["id"]
    question = {"gamma": 0.9, "method": "lstd", "columns": {"state": ["x", "plan"]}, "policy": {"kind": "optimal"}}
    return server.run(dataset=dataset, **question)["model"]
