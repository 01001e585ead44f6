"""What a fit tells its user. The API and the artifact hold these as they are."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, Field

StopReason = Literal["converged", "noise_floor", "solved", "policy_stable", "iteration_limit"]


class Iteration(BaseModel):
    """One row of a convergence log."""

    iteration: int = Field(description="Counts from 1.")
    seconds: float = Field(description="Time since the fit began.")
    samples: int = Field(description="Transitions used so far; 0 for a method that samples none.")
    bellman_residual: float | None = Field(
        description="On data, the root mean squared TD error, which includes the noise of the transitions. "
        "For `exact` and `vi`, the largest Bellman residual."
    )
    policy_value: float | None = Field(description="The policy's value at this iteration.")
    true_error: float | None = Field(None, description="For a spec: the norm of the error over that of the truth.")


class Interval(BaseModel):
    """An estimate with its 95% interval."""

    estimate: float
    low: float
    high: float
