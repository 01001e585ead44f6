"""The five problems of Xia and Wainwright, "Krylov-Bellman boosting" (2023), appendix A.

The paper leaves open how far its matrices are scaled down and how strong the noise is. Those figures are ours.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from kbb.arrays import Floats
from kbb.errors import InputError
from kbb.mdp.base import check_size
from kbb.mdp.entries import Entries, assemble, numbered
from kbb.mdp.finite import FiniteMdp
from kbb.mdp.matrices import as_array, from_rows
from kbb.mdp.specs import ArchSpec, CircleSpec, LqrSpec, MdpInfo, NonlinearSpec, RandomTabularSpec, SpecLimits
from kbb.mdp.system import QuadraticSystem, spectral_radius

SystemSpec = LqrSpec | NonlinearSpec | ArchSpec

NOISE = {"lqr": 0.1, "nonlinear": 0.3, "arch": 0.3}
CONTROLS = 3
CIRCLE_STEPS = {-2: 1 / 6, -1: 1 / 6, 0: 1 / 3, 1: 1 / 6, 2: 1 / 6}
RESTART = 1e-9
LARGEST_ENTRY = 1e20  # products of a few stay finite


def random_tabular(spec: RandomTabularSpec, limits: SpecLimits) -> FiniteMdp:
    rng, size = np.random.default_rng(spec.seed), spec.states or len(spec.P or spec.reward or range(300))
    check_size(limits, states=size, entries=size**2)
    if spec.reward is not None:
        as_array("reward", spec.reward, (size,))  # refused before the matrix is drawn
    if spec.P is None:
        moves: Floats = rng.random((size, size))
        moves /= moves.sum(axis=1, keepdims=True)
    else:
        moves = as_array("P", spec.P, (size, size))
    reward = _rewards(spec, size, rng)
    mdp = assemble(
        from_rows(np.arange(size), np.zeros(size, int), moves, reward[:, None], [], limits), spec.kind, limits
    )
    # A rare restart makes the stationary distribution unique, whatever the chain.
    balance = np.eye(size) - (1 - RESTART) * moves / moves.sum(axis=1, keepdims=True)
    visits = lu_solve(lu_factor(balance, overwrite_a=True), mdp.start, trans=1)
    return replace(mdp, stationary=visits / visits.sum())


def circle(spec: CircleSpec, limits: SpecLimits) -> FiniteMdp:
    size = spec.states or len(spec.reward or range(200))
    check_size(limits, states=size, entries=size * len(CIRCLE_STEPS))
    reward = _rewards(spec, size, np.random.default_rng(spec.seed))  # refused before the entries are made
    state = np.repeat(np.arange(size), len(CIRCLE_STEPS))
    entries = Entries(
        numbered(size),
        [],
        state,
        action=np.zeros_like(state),
        next_state=(state + np.tile(list(CIRCLE_STEPS), size)) % size,
        probability=np.tile(list(CIRCLE_STEPS.values()), size),
        reward=reward[state],
        terminal=np.zeros(len(state), bool),
    )
    mdp = assemble(entries, spec.kind, limits)
    return replace(mdp, stationary=mdp.start)


def _rewards(spec: RandomTabularSpec | CircleSpec, size: int, rng: np.random.Generator) -> Floats:
    return rng.random(size) if spec.reward is None else as_array("reward", spec.reward, (size,))


def system(spec: SystemSpec, limits: SpecLimits) -> QuadraticSystem:
    size, rng = _dimensions(spec, limits), np.random.default_rng(spec.seed)
    info = MdpInfo.model_validate({"kind": spec.kind, "state_columns": [f"x{j}" for j in range(size)]})
    if isinstance(spec, ArchSpec):
        loop, cost, growth = _drawn_arch(size, rng) if spec.A is None else _given_arch(spec, size)
        built = QuadraticSystem(info, loop, cost, _noise(spec, size), growth, spec.q, bent=False)
    else:
        loop, cost = _drawn_regulator(size, rng) if spec.A is None else _given_regulator(spec, size, limits)
        built = QuadraticSystem(info, loop, cost, _noise(spec, size), 0 * loop, 1.0, bent=spec.kind == "nonlinear")
    _check_stable(built, "A" if getattr(spec, "K", None) is None else "A + B K")
    return built


def _dimensions(spec: SystemSpec, limits: SpecLimits) -> int:
    if spec.A is None and (given := [name for name in "BKQR" if getattr(spec, name, None) is not None]):
        raise InputError("missing_matrix", f"`{given[0]}` is given without `A`. Give `A` too, or only a `seed`.")
    size = spec.dimensions or len(spec.A or spec.Sigma or range(3 if spec.kind == "nonlinear" else 5))
    if spec.kind == "nonlinear" and size != 3:
        raise InputError("bad_matrix", f"The nonlinear family has 3 dimensions, not {size}. For others, use `lqr`.")
    check_size(limits, dimensions=size)
    return size


def _drawn_regulator(size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    a, b, k = rng.random((size, size)), rng.random((size, CONTROLS)), rng.random((CONTROLS, size))
    return _scaled(a + b @ k, 0.9), _gram(size, rng) + k.T @ _gram(CONTROLS, rng) @ k


def _given_regulator(spec: LqrSpec | NonlinearSpec, size: int, limits: SpecLimits) -> tuple[Floats, Floats]:
    a, q = _matrix("A", spec.A, size, size), _cost("Q", spec.Q, size)
    if spec.B is None and spec.K is None and spec.R is None:
        return a, q
    if spec.B is None or spec.K is None:
        raise InputError("missing_matrix", "Controls need both `B` and the policy `K`. Give both, or neither nor `R`.")
    controls = len(spec.K)
    check_size(limits, dimensions=controls)
    k = _matrix("K", spec.K, controls, size)
    return a + _matrix("B", spec.B, size, controls) @ k, q + k.T @ _cost("R", spec.R, controls) @ k


def _drawn_arch(size: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    loop, growth = _scaled(rng.random((size, size)), 0.8), _scaled(_gram(size, rng), 0.5)
    return loop, _gram(size, rng), growth


def _given_arch(spec: ArchSpec, size: int) -> tuple[Floats, Floats, Floats]:
    if spec.Q is None:
        raise InputError("missing_matrix", "`A` is given without `Q`. Give `Q` too, or only a `seed`.")
    return _matrix("A", spec.A, size, size), _cost("R", spec.R, size), _covariance("Q", spec.Q, size)


def _noise(spec: SystemSpec, size: int) -> Floats:
    if spec.Sigma is None:
        return (spec.noise or NOISE[spec.kind]) ** 2 * np.eye(size)
    if spec.noise is not None:
        raise InputError("bad_matrix", "`Sigma` and `noise` both set the noise. Give one of them.")
    return _covariance("Sigma", spec.Sigma, size)


def _check_stable(built: QuadraticSystem, loop_name: str) -> None:
    if (radius := spectral_radius(built.loop)) > 1 - 1e-9:
        raise InputError(
            "unstable_system",
            f"The system is unstable: the spectral radius of {loop_name} is {radius:.6g}, so the state has no "
            "stationary distribution. Bring it below 1.",
        )
    if built.feedback >= 1:
        raise InputError(
            "unstable_system",
            f"The system is unstable: the noise feeds its own variance {built.feedback:.6g} times over. Bring that "
            "below 1 with a smaller `Q`, `A` or noise.",
        )


def _matrix(name: str, cells: list[list[float]] | None, rows: int, columns: int) -> Floats:
    matrix = as_array(name, cells, (rows, columns))
    if np.abs(matrix).max() > LARGEST_ENTRY:
        raise InputError("bad_matrix", f"`{name}` has an entry beyond ±{LARGEST_ENTRY:g}. Use larger units.")
    return matrix


def _cost(name: str, cells: list[list[float]] | None, size: int) -> Floats:
    return np.eye(size) if cells is None else _matrix(name, cells, size, size)


def _covariance(name: str, cells: list[list[float]], size: int) -> Floats:
    matrix = _matrix(name, cells, size, size)
    slack = 1e-8 * np.abs(matrix).max()
    if np.abs(matrix - matrix.T).max() > slack or np.linalg.eigvalsh(matrix).min() < -slack:
        raise InputError("bad_matrix", f"`{name}` must be symmetric, with no negative eigenvalue.")
    return matrix


def _gram(size: int, rng: np.random.Generator) -> Floats:
    root = rng.random((size, size))
    return root.T @ root


def _scaled(matrix: Floats, radius: float) -> Floats:
    return matrix * radius / spectral_radius(matrix)
