"""Each layout from a file, here and on a server. In all of them, A is followed by B, which is the last step."""

import json
from pathlib import Path

import pytest

CASES = {
    "spells": (
        "months,gone\n2,weg\n2,weg\n",
        "--layout spells --length months --terminal gone --terminal-values weg --reward 1",
    ),
    "wide": ("s_1,s_2,s_3\nA,B,Z\nA,B,Z\n", "--layout wide --state s --terminal-states Z --reward 1"),
    "paths": ("path,n\nA > B,3\n", "--layout paths --state path --count n --stops endings --reward 1"),
    "matrix": ("from,A,B,Z,reward\nA,0,1,0,2\nB,0,0,1,1.6666667\n", "--spec --method exact"),
    "aligned": (" user  left state reward\n 1  1 B 1\n 1  2 A 1\n", "--time left --order descending --stops endings"),
}


@pytest.mark.parametrize(("text", "flags"), CASES.values(), ids=CASES)
def test_a_layout(either, text, flags):
    Path("table.csv").write_text(text)
    answer = json.loads(either(f"evaluate table.csv --gamma 0.5 --json {flags}").stdout)
    assert answer["policy_value"]["estimate"] == pytest.approx(1.5)
