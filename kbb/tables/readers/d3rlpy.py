"""d3rlpy's `dump`. It keeps no final observation, so a cut-off episode's last row only supplies a next state."""

from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from typing import Any

import numpy as np
import pyarrow as pa

from kbb.tables.options import ReadLimits
from kbb.tables.readers import steps


def is_log(file: Mapping[str, Any]) -> bool:
    return "num_episodes" in file


def episodes(file: Mapping[str, Any], limits: ReadLimits) -> Iterator[pa.Table]:
    for number in range(int(file["num_episodes"][()])):
        rewards = steps.single(steps.load(file[f"rewards_{number}"], limits))
        last = np.arange(len(rewards)) == len(rewards) - 1
        ended = bool(file[f"terminated_{number}"][()])
        yield steps.episode(
            number,
            obs=steps.load(_observations(file, f"observations_{number}"), limits),
            action=steps.single(steps.load(file[f"actions_{number}"], limits)),
            reward=rewards,
            terminal=last & ended,
            truncated=last & (not ended),
        )


def _observations(file: Mapping[str, Any], name: str) -> Any:
    """One array or, for a tuple, its numbered parts."""
    if name in file:
        return file[name]
    return {str(part): file[f"{name}_{part}"] for part in takewhile(lambda part: f"{name}_{part}" in file, count())}
