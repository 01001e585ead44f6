import json

import pytest

from tests.cli.conftest import ROLES

RULES = {"kind": "rules", "rules": [{"when": {"place": ["A"]}, "action": "bold"}], "otherwise": "safe"}


def test_policies_are_compared_here_and_on_a_server(either):
    asked = f"--policy '{json.dumps(RULES)}' --alternatives shy=constant:safe --outcomes over --segments place"
    answer = json.loads(either(f"evaluate log.csv {ROLES} {asked} --goal minimise --json").stdout)
    first, *_, last = answer["comparisons"]
    assert (first["policy"], first["baseline"], first["difference"]["estimate"]) == ("policy", "shy", pytest.approx(6))
    assert (last["outcome"], last["segment"], last["value"]["estimate"]) == ("over", {"place": "A"}, pytest.approx(0.5))
    assert answer["rankings"][0]["best"] == "shy"


def test_a_tree_is_printed_as_rules(either):
    tree = json.dumps({"kind": "optimal", "depth": 1})
    assert "otherwise: " in either(f"evaluate log.csv {ROLES} --policy '{tree}'").stdout
