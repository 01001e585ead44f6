"""A spec's exact values over a finite horizon, by backward induction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic

from kbb.core.objective import Objective
from kbb.functions.stages import Stages
from kbb.mdp.task import Answer, Solution, Task, V

MOST_CELLS = 10_000_000  # of the values that are kept on the way
LONGEST_CURVE = 10_000  # steps


@dataclass(frozen=True)
class Induction(Generic[V]):
    solution: Solution[V]
    following: V  # the values with one step less to go
    steps: list[int]  # the stages that a model has room for
    kept: dict[int, V]  # by the steps left: what follows each stage's first step, or all values if there is room

    def stages(self, task: Task[V]) -> Stages | None:
        answers = [task.result(self.kept[steps - 1], settled=False)[0] for steps in self.steps]
        return staged(self.steps, answers) if answers else None

    def by_step(self, task: Task[V]) -> list[float]:
        """Empty unless every step's values were kept."""
        whole = self.steps and len(self.kept) == self.steps[-1]
        return task.by_step([*self.kept.values(), self.solution.values]) if whole else []


def backward_induction(task: Task[V], horizon: int) -> Induction[V]:
    steps = Objective(horizon).stages_of_table(task.cells)
    steps = steps if len(steps) * task.cells <= MOST_CELLS else []
    keeps_all = bool(steps) and horizon <= min(LONGEST_CURVE, MOST_CELLS / task.cells)
    values, bound, kept, wanted = task.first(horizon), 0.0, {}, set(steps)
    for done in range(horizon):
        if keeps_all or done + 1 in wanted:
            kept[done] = values
        following, values = values, task.backup(values)
        bound += task.rounding(values)
    return Induction(Solution(values, bound), following, steps, kept)


def staged(steps: list[int], answers: list[Answer]) -> Stages:
    return Stages(steps, [each.value for each in answers], [each.chooser for each in answers if each.chooser])
