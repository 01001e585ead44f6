"""Following a policy through the empirical MDP, for ever or to a horizon.

For ever, the values solve V = r + P V. With h steps left they are V_h = r + P_h V_{h-1}, from V_0 = 0. Either way the
same equation, transposed, carries the start states forward and gives the visits by which each row counts.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kbb.arrays import Floats, Ints
from kbb.estimators.tabular import noise as noises
from kbb.estimators.tabular.chain import EmpiricalMdp, solve_chain
from kbb.estimators.tabular.noise import (
    Noise,
    accumulated,
    dead_end_doubt,
    measure_noise,
    passing_moves,
    trend_errors,
    value_errors,
)

BLOCKS = 64  # of steps, within each of which the next states' values are taken to be alike for the interval
NEGLIGIBLE = 1e-12  # a relative change in the values, or a chance of getting this far

# The policy's table at a stage, from its number, Q, Q's noise, and errors that the next states' values may have.
Decide = Callable[[int, Floats, Noise, Floats], Floats]


@dataclass(frozen=True)
class Stage:
    """A policy's values at one number of steps left. Tables are (k + 1, n_actions), and the rest (k + 1,)."""

    policy: Floats
    q: Floats
    v: Floats
    following: Floats  # V from the second step on
    noise: Noise
    variance: Floats  # of V, from the noise of every step; 0 unless it was probed
    stranded: Floats  # the discounted chance of meeting a dead end that is not on the edge
    doubt: Floats  # the standard error that dead ends add


@dataclass(frozen=True)
class Outlook:
    """A policy's values, and its discounted visits from the start states."""

    stages: list[Stage]  # without a horizon, just one
    visits: Floats  # (k + 1,)
    asked: Floats  # the table of visits to each pair
    taken: Floats  # the same, with those to pairs that were never logged handed to the logged policy
    weighted: Callable[[], Floats]  # (n,) each row's r + discount * V(next state), summed over the visits to its pair
    by_step: list[float]

    @property
    def first(self) -> Stage:
        """The stage of an episode's first step."""
        return self.stages[-1]


def stage_steps(mdp: EmpiricalMdp) -> list[int]:
    return mdp.data.objective.stages_of_table(mdp.mass.size)


def follow(
    mdp: EmpiricalMdp,
    policies: list[Floats],
    rng: np.random.Generator | None = None,
    damping: float = 1.0,
    starts: Floats | None = None,
) -> Outlook:
    """`policies` has one table, or one for each stage of the horizon. With `rng`, each state gets a variance.

    `damping` is a further discount where there is no horizon, and `starts` replaces the log's own.
    """
    starts = mdp.starts if starts is None else starts
    if mdp.data.objective.horizon:
        stages, means = backward_induction(mdp, lambda stage, *_: policies[stage % len(policies)], rng)
        return _forward(mdp, stages, means, starts)
    probed = noises.probes(mdp.shape[0], rng) if rng and mdp.shape[0] > noises.DENSE_STATES else None
    stage, moves, _ = for_ever(mdp, policies[0], with_errors=rng is not None, probed=probed, damping=damping)
    visits = solve_chain(sparse.csr_array(moves.T), starts).clip(min=0)
    taken = visits[:, None] * mdp.supported(stage.policy)
    asked = visits[:, None] * stage.policy
    return Outlook([stage], visits, asked, taken, lambda: taken.ravel()[mdp.pair] * mdp.outcomes(stage.v), [])


def for_ever(
    mdp: EmpiricalMdp,
    policy: Floats,
    with_errors: bool,
    probed: Floats | None,
    damping: float = 1.0,
    near: bool = False,
) -> tuple[Stage, sparse.csr_array, Floats]:
    """The values without a horizon, the chain as far as it passes through, and the `value_errors`."""
    solution = mdp.solve(policy, damping)
    v, moves, noise = solution.v, passing_moves(solution.moves), measure_noise(mdp, solution.q, solution.v)
    errors = value_errors(moves, noise.by_state(policy), probed, near) if with_errors else np.zeros((len(v), 0))
    stranded, trends = 1.0 * mdp.unknown, trend_errors(mdp, mdp.supported(policy), v)
    if mdp.unknown[:-1].any():
        stopped = sparse.csr_array(sparse.diags_array(1 - stranded) @ moves)
        stranded = accumulated(stopped, stranded[:, None], near)[:, 0]
    doubt = dead_end_doubt(mdp, v, solve_chain(moves, trends) if trends.any() else trends, stranded)
    return Stage(policy, solution.q, v, v, noise, (errors**2).sum(axis=1), stranded, doubt), moves, errors


def backward_induction(
    mdp: EmpiricalMdp, decide: Decide, rng: np.random.Generator | None
) -> tuple[list[Stage], Floats]:
    """Each stage, and the mean of V at the next state in each block of steps, (blocks, k + 1).

    A stage's policy is decided at its fewest steps left. A pair's error is taken to be the same draw at every step,
    since the same rows make it.
    """
    size, block = mdp.shape[0], _blocks(mdp)
    probed = noises.probes(size, rng) if rng else np.zeros((size, 0))
    nothing: Floats = np.zeros(size)
    v = stranded = trends = doubt = nothing
    errors, means = 0 * probed, np.zeros((block[-1] + 1, size))
    stages: list[Stage] = []
    steps = stage_steps(mdp)
    for number, (done, last) in enumerate(zip([0, *steps], steps, strict=False)):
        following, q = v, mdp.backup(v)
        noise = measure_noise(mdp, q, v)
        policy = decide(number, q, noise, np.column_stack([errors, doubt]))
        if not stages or not np.array_equal(policy, stages[-1].policy):
            supported = mdp.supported(policy)
            moves, reward = mdp.steps(supported), (supported * mdp.reward).sum(axis=1)
        own = np.sqrt(noise.by_state(policy))[:, None] * probed
        trend, settled = trend_errors(mdp, supported, v), False
        for step in range(done, last):
            means[block[step]] += v
            if not settled:
                following, ahead = v, moves @ np.column_stack([v, trends, stranded, errors])
                ahead[:, 0] += reward
                ahead[:, 1] += trend
                ahead[:, 3:] += own
                ahead = mdp.filled(ahead)
                v, trends, errors = ahead[:, 0].copy(), ahead[:, 1], ahead[:, 3:]
                stranded = np.where(mdp.unknown, 1, ahead[:, 2])
                settled = np.abs(v - following).max() < NEGLIGIBLE * np.abs(v).max()
        if last > done + 1:
            q = mdp.backup(following)
        q, doubt = np.where(mdp.left[:, None], q, v[:, None]), dead_end_doubt(mdp, v, trends, stranded)
        stages.append(Stage(policy, q, v, following, noise, (errors**2).sum(axis=1), stranded, doubt))
    return stages, means / np.bincount(block)[:, None]


def _forward(mdp: EmpiricalMdp, stages: list[Stage], means: Floats, starts: Floats) -> Outlook:
    block, steps = _blocks(mdp), stage_steps(mdp)
    backwards, stand_ins, entries = mdp.successors.T, mdp.stand_ins.T, mdp.successors.tocoo()
    here, visits, by_step = starts, np.zeros(mdp.shape[0]), np.zeros(len(block))
    asked, taken, in_block = np.zeros((3, *mdp.shape))
    ahead = np.zeros(entries.nnz)  # for each pair and next state, the visits times that state's value
    for stage, done, last in reversed(list(zip(stages, [0, *steps], steps, strict=False))):
        supported, in_stage = mdp.supported(stage.policy), np.zeros(mdp.shape[0])
        for step in reversed(range(done, last)):
            if here.sum() > NEGLIGIBLE:
                here = here + stand_ins @ (here + stand_ins @ here)
                pairs = here[:, None] * supported
                in_stage += here
                in_block += pairs
                by_step[step], here = np.vdot(pairs, mdp.reward), backwards @ pairs.ravel()
            if (step == 0 or block[step - 1] != block[step]) and in_block.any():
                ahead += in_block.ravel()[entries.row] * means[block[step]][entries.col]
                taken += in_block
                in_block[:] = 0
        visits += in_stage
        asked += in_stage[:, None] * stage.policy

    def weighted() -> Floats:
        onward = sparse.csr_array((ahead, (entries.row, entries.col)), entries.shape)[mdp.pair, mdp.reached]
        return taken.ravel()[mdp.pair] * mdp.data.reward + mdp.data.discount * onward

    return Outlook(stages, visits, asked, taken, weighted, by_step[::-1].tolist())


def _blocks(mdp: EmpiricalMdp) -> Ints:
    """(horizon,) the block of each step, from the last one back."""
    horizon = mdp.data.objective.horizon or 1
    return np.arange(horizon) * min(BLOCKS, horizon) // horizon
