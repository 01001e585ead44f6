"""Outside data that lies beside the checkout. Tests that need it skip where it is absent."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2] / "shared"


def shared(relative):
    path = ROOT / relative
    if not path.exists():
        pytest.skip(f"outside data is absent: {relative}", allow_module_level=True)
    return path
