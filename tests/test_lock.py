"""The versions that the image installs are ones that the project allows."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.tools import ROOT


def test_the_lock_file_pins_every_dependency_within_its_bounds():
    pins = [Requirement(line) for line in (ROOT / "requirements.lock").read_text().splitlines() if line[0] != "#"]
    for wanted in map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]):
        name = canonicalize_name(wanted.name)
        versions = [exact.version for pin in pins if pin.name == name for exact in pin.specifier]
        assert versions and all(map(wanted.specifier.contains, versions)), f"Run `make lock`, for {wanted}."
