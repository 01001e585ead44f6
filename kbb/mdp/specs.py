"""An MDP as its user describes it, and the summary that they get back. Nothing here imports the numerics."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from kbb.validation import FailsFast

Label = int | str | float | bool
Matrix = list[list[float]]
Start = dict[Label, float] | list[float] | int | str

START = (
    "Where episodes begin: probabilities by state, one state, or a list of probabilities for the states 0, 1, 2 ... "
    "Uniform if absent."
)


class SpecLimits(BaseModel):
    """How large a spec may be. Each is checked before memory is spent on it."""

    states: int = Field(default=5_000_000, ge=1, le=2**24, description="The most states.")
    pairs: int = Field(default=50_000_000, ge=1, lt=2**30, description="The most states times actions.")
    entries: int = Field(default=50_000_000, ge=1, lt=2**30, description="The most transition entries.")
    dimensions: int = Field(
        default=100, ge=1, description="The most state or control variables of a continuous system."
    )


class _Strict(FailsFast):
    model_config = ConfigDict(extra="forbid")


class TabularSpec(_Strict):
    """A finite MDP as parallel lists, with one entry per outcome of a state and action. Repeated entries add up."""

    kind: Literal["tabular"]
    state: list[Label] = Field(description="The state that is left.")
    next_state: list[Label] = Field(description="The state that is reached. One that is never left is an ending.")
    probability: list[float] = Field(description="Sums to 1 over the entries of each state and action.")
    reward: list[float] = Field(description="Earned when this outcome happens.")
    action: list[Label] | None = Field(None, description="An action with no entries in a state is forbidden there.")
    terminal: list[bool] | None = Field(None, description="Whether this outcome ends the episode.")
    start: Start | None = Field(None, description=START)


class GymnasiumSpec(_Strict):
    """A finite MDP as Gymnasium's toy-text environments hold it."""

    kind: Literal["gymnasium"]
    P: dict[Label, dict[Label, list[tuple[float, Label, float, bool]]]] = Field(
        description="`env.unwrapped.P`: by state and action, a list of [probability, next state, reward, terminated]."
    )
    start: Start | None = Field(None, description=START)


class MatrixSpec(_Strict):
    """A Markov chain as a square matrix, whose rows are the states that are left."""

    kind: Literal["matrix"]
    P: Matrix = Field(description="Each row's probabilities, or percentages, of moving to each state.")
    states: list[Label] | None = Field(None, description="The states' labels, in order. By default 0, 1, 2 ...")
    reward: float | list[float] | dict[Label, float] | None = Field(
        None,
        description="What a step from each state earns, in order or by label. One number is earned at every step "
        "until a state that is never left. The default, 1, counts those steps.",
    )
    terminal_states: list[Label] | None = Field(None, description="The states in which an episode is over.")
    start: Start | None = Field(None, description=START)


class _Family(_Strict):
    model_config = ConfigDict(allow_inf_nan=False)

    seed: int = Field(0, ge=0, description="Draws the problem, where its matrices are not given.")


class RandomTabularSpec(_Family):
    """A dense chain with uniform random transition weights and rewards."""

    kind: Literal["random_tabular"]
    states: int | None = Field(None, ge=1, description="The number of states: 300, or as many as `P` or `reward` has.")
    P: Matrix | None = Field(None, description="The transition matrix.")
    reward: list[float] | None = Field(None, description="The reward of each state.")


class CircleSpec(_Family):
    """A walk on a circle that stays with probability 1/3, and else moves one or two places either way."""

    kind: Literal["circle"]
    states: int | None = Field(None, ge=1, description="The number of states: 200, or as many as `reward` has.")
    reward: list[float] | None = Field(None, description="The reward of each state.")


class _System(_Family):
    A: Matrix | None = Field(None, description="The dynamics, d by d. Required if any of the other matrices is given.")
    Sigma: Matrix | None = Field(None, description="The covariance of the noise w, d by d.")
    noise: float | None = Field(
        None, gt=0, le=1e10, description="In place of `Sigma`: each noise term's standard deviation."
    )
    dimensions: int | None = Field(None, ge=1, description="d, for a system drawn from `seed`.")


class _Regulator(_System):
    B: Matrix | None = Field(None, description="The effect of the controls, d by v. Comes with `K`.")
    K: Matrix | None = Field(None, description="The policy u = K x, v by d.")
    Q: Matrix | None = Field(None, description="The cost of the state, d by d; the identity if only `A` is given.")
    R: Matrix | None = Field(None, description="The cost of the controls, v by v; likewise.")


class LqrSpec(_Regulator):
    """x' = A x + B u + w under u = K x. The reward is the cost x'Qx + u'Ru. By default d is 5."""

    kind: Literal["lqr"]


class NonlinearSpec(_Regulator):
    """A regulator in z = (x0 - x1^2, x1, x2 - x0^2), observed as x."""

    kind: Literal["nonlinear"]


class ArchSpec(_System):
    """x' = A x + sqrt(q + x'Qx) w. The reward is the cost x'Rx. By default d is 5."""

    kind: Literal["arch"]
    q: float = Field(0.5, gt=0, le=1e20, description="The noise's variance factor at x = 0.")
    Q: Matrix | None = Field(None, description="How the noise grows with the state, d by d. Comes with `A`.")
    R: Matrix | None = Field(None, description="The cost of the state, d by d; the identity if `A` is given.")


Spec = Annotated[
    TabularSpec | GymnasiumSpec | MatrixSpec | RandomTabularSpec | CircleSpec | LqrSpec | NonlinearSpec | ArchSpec,
    Field(discriminator="kind"),
]


class MdpInfo(BaseModel):
    """What was built from a spec or a file."""

    kind: str = Field(description="The spec's kind, or for a file also `mdptoolbox` or `quantecon`.")
    state_columns: list[str] = Field(description="The keys of a state in a prediction.")
    states: int | None = Field(None, description="The number of states; null where they are continuous.")
    actions: list[str] = Field(default_factory=list, description="The actions' labels; empty if there is no choice.")
    entries: int | None = Field(None, description="The transition entries with a positive probability.")
    terminals: int | None = Field(None, description="The entries that end an episode.")
    gamma: float | None = Field(None, description="The discount that an imported file states. A job gives its own.")
    warnings: list[str] = Field(default_factory=list, description="What was assumed in reading it.")
