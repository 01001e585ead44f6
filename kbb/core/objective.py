"""Which rewards count towards a value. Each step's own discount is in `Transitions`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

STAGES_PER_DOUBLING = 4
EVERY_STEP, TABLE_CELLS = 128, 250_000  # the most steps, and cells in all, for a table to keep each of them


@dataclass(frozen=True)
class Objective:
    horizon: int | None = None  # only the next so many steps count; None for all of them

    @property
    def survival(self) -> float:
        """The further discount under which as many steps count, on average, as under the horizon."""
        return 1 - 1 / self.horizon if self.horizon else 1.0

    @property
    def stages(self) -> list[int]:
        """The numbers of steps left at which a model keeps its values: all the small ones, and ever fewer after."""
        if not self.horizon:
            return []
        spaced = 2 ** np.arange(0, np.log2(self.horizon), 1 / STAGES_PER_DOUBLING)
        return sorted({*spaced.round().astype(int).tolist(), self.horizon})

    def stages_of_table(self, cells: int) -> list[int]:
        """The same for exact values in a table of so many cells, which are kept at every step where there is room."""
        if self.horizon and self.horizon <= min(EVERY_STEP, TABLE_CELLS / cells):
            return list(range(1, self.horizon + 1))
        return self.stages
