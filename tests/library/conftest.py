import pytest

import kbb
from tests.data.helpers import columns_of

SUBSCRIBERS = {
    "state": ["engagement", "tenure", "plan"],
    "reward": "revenue",
    "action": "offer",
    "terminal": "churned",
    "episode": "customer",
    "time": "month",
}


@pytest.fixture(scope="session")
def subscribers():
    return kbb.examples.subscribers(300)


@pytest.fixture(scope="session")
def lifetime_value(subscribers):
    return kbb.evaluate(subscribers, 0.95, **SUBSCRIBERS)


@pytest.fixture
def two_steps():
    """Going from A reaches B, where staying earns 4. All else ends at once."""
    rows = [("A", "go", 0, "B", 0), ("A", "stay", 1, "END", 1), ("B", "go", 2, "END", 1), ("B", "stay", 4, "END", 1)]
    return columns_of("state action reward next_state terminal", *rows * 10)
