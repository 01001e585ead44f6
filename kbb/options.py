"""Each method's options. The library, the API and the command line all validate against these."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, PrivateAttr

from kbb.errors import InputError
from kbb.tuning import DEFAULT, Tuning
from kbb.validation import FailsFast

Method = Literal["kbb", "fvi", "brm", "lstd", "vi", "exact"]


class SampledOptions(FailsFast):
    """What the methods that learn from transitions share."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    samples: int = Field(
        50_000, ge=10, le=10_000_000, description="For a spec: the transitions to draw (with `textbook`, each round)."
    )
    horizon: int | None = Field(None, ge=1, le=10_000, description="Count only the next so many steps.")
    history: bool | None = Field(
        None,
        description="For a dataset: whether an episode's earlier rows inform its value. By default the data decide; "
        "false keeps to the state.",
    )
    cautious: bool = Field(
        True,
        description="For the `optimal` policy: keep to actions that the log supports, and to the logged choice "
        "where the gain is within the noise.",
    )

    _tuning: Tuning = PrivateAttr(DEFAULT)

    @property
    def tuning(self) -> Tuning:
        """The heuristics in force. They are not options: only the ablation benchmark changes them."""
        return self._tuning

    def tuned(self, tuning: Tuning) -> Self:
        changed = self.model_copy()
        changed._tuning = tuning
        return changed


class LstdOptions(SampledOptions):
    """Regularised least-squares temporal differences on smooth features."""

    features: int | None = Field(
        None, ge=0, le=4000, description="The number of kernel features. By default it grows with the rows."
    )
    ridge: float | None = Field(None, ge=0, description="The penalty on roughness. By default the data choose it.")


class KbbOptions(LstdOptions):
    """Krylov-Bellman Boosting."""

    rounds: int = Field(30, ge=0, le=1000, description="The most boosting rounds.")
    textbook: bool = Field(False, description="For a spec: Algorithm 1 as printed, on fresh samples each round.")


class BrmOptions(LstdOptions):
    """Bellman-residual minimisation with an auxiliary function."""

    function_class: Literal["boosted", "linear"] = Field(
        "boosted", description="`linear` keeps both functions in the span of the features; `boosted` adds trees."
    )
    rounds: int = Field(30, ge=0, le=1000, description="The most boosting rounds.")


class FviOptions(SampledOptions):
    """Fitted value iteration on XGBoost."""

    rounds: int = Field(1000, ge=1, le=100_000, description="The most iterations.")
    textbook: bool = Field(False, description="For a spec: one regression a round, from zero, on fresh samples.")


class ExactOptions(FailsFast):
    """A spec solved by policy iteration (`exact`) or by value iteration (`vi`)."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    tolerance: float = Field(1e-8, gt=0, description="The error to reach in every state's value.")
    rounds: int = Field(100_000, ge=1, le=10_000_000, description="The most iterations.")
    horizon: int | None = Field(None, ge=1, le=1_000_000, description="Count only this many steps.")


Options = KbbOptions | FviOptions | BrmOptions | LstdOptions | ExactOptions

OPTIONS: dict[Method, type[Options]] = {
    "kbb": KbbOptions,
    "fvi": FviOptions,
    "brm": BrmOptions,
    "lstd": LstdOptions,
    "vi": ExactOptions,
    "exact": ExactOptions,
}


def with_horizon(options: Mapping[str, Any] | None, horizon: int | None) -> Mapping[str, Any] | None:
    """The options, with the horizon that Python and the command line also take by itself."""
    if horizon is None:
        return options
    merged = {"horizon": horizon, **(options or {})}
    if str(merged["horizon"]) != str(horizon):
        raise InputError("bad_options", f"`horizon` is {horizon}, but {merged['horizon']} in the options. Give one.")
    return merged
