"""Simulated businesses and machines whose logs look like users' logs.

Between them they have integer states, categories, idle columns, heavy tails, rare costly events, and target
policies that go where the log is thin. States are (n, d) arrays, and policies give (n, actions) probabilities.
"""

import numpy as np
from scipy.special import expit, ndtr


def mostly(choice, actions, slip):
    """Take `choice`, except that with chance `slip` any action is as likely as another."""
    probabilities = np.full((len(choice), actions), slip / actions)
    probabilities[np.arange(len(choice)), np.asarray(choice, int)] += 1 - slip
    return probabilities


def never(x):
    return np.zeros(len(x), bool)


class Problem:
    """`start(n, rng)` draws states, and `step(x, a, rng)` gives the rewards, the next states and which episodes ended.

    `logged` and `target` are the policies. A log shows `columns`, and cuts an episode off after `episode_length` steps.
    """

    categorical = ()
    # The action is a number. Policies give (n, 2) means and standard deviations, and the target's deviation is 0.
    continuous = False
    # The log is of independent steps from `start`.
    pairs = False
    # States end in so many columns that no log or policy sees. `restart(x, rng)` begins afresh from start states.
    hidden = 0
    # The true values' number of states, and of rollouts from each.
    rollouts = (200, 500)

    def __repr__(self):
        return type(self).__name__.lower()


class Warehouse(Problem):
    """Stock is ordered in cases of four and arrives two days later. The log runs lean; the target holds more."""

    columns, categorical = ("stock", "arriving", "ordered", "weekday", "buzz"), ("weekday",)
    n_actions, gamma, episode_length = 4, 0.97, 90

    def start(self, n, rng):
        pipeline = 4 * rng.integers(0, 3, (n, 2))
        return np.column_stack([rng.integers(0, 15, n), pipeline, rng.integers(0, 7, n), rng.normal(0, 1, n)])

    def step(self, x, a, rng):
        stock, arriving, ordered, weekday, buzz = x.T
        demand = rng.poisson(4 * np.exp(0.25 * buzz) * np.where(weekday >= 5, 1.6, 1))
        sold = np.minimum(stock, demand)
        profit = 5 * sold - 2 * (demand - sold) - 0.25 * stock - 8 * a - 3 * (a > 0)
        buzz = 0.85 * buzz + rng.normal(0, 0.5, len(x))
        after = np.column_stack([np.minimum(stock - sold + arriving, 40), ordered, 4 * a, (weekday + 1) % 7, buzz])
        return profit, after, never(x)

    def logged(self, x):
        return mostly(np.clip((15 - x[:, :3].sum(1)) // 4, 0, 3), 4, 0.35)

    def target(self, x):
        return mostly(np.clip((26 + 3 * x[:, 4] - x[:, :3].sum(1)) // 4, 0, 3), 4, 0)


class Turbine(Problem):
    """Run, service or replace a machine that fails rarely and dearly. The target lets it wear further."""

    columns, categorical = ("wear", "age", "load", "site", "humidity"), ("site",)
    n_actions, gamma, episode_length = 3, 0.97, 100

    def start(self, n, rng):
        known = [rng.uniform(0, 4, n), rng.integers(0, 20, n), rng.normal(0, 1, n)]
        return np.column_stack([*known, rng.integers(0, 4, n), rng.random(n)])

    def step(self, x, a, rng):
        wear, age, load, site, _ = x.T
        n = len(x)
        fails = (a == 0) & (rng.random(n) < expit(-7.5 + 0.7 * wear + 0.04 * age + 0.4 * load))
        profit = (a == 0) * (10 + 2 * load - 0.6 * wear) - 6 * (a == 1) - 30 * (a == 2) - 150 * fails
        harsh = np.array([0.8, 1.4, 1.0, 0.6])[site.astype(int)]
        wear = np.where(a == 1, 0.4 * wear, wear + harsh * rng.gamma(2, 0.2, n) * (1 + age / 40))
        kept = ~(fails | (a == 2))
        load = 0.8 * load + rng.normal(0, 0.6, n)
        return profit, np.column_stack([wear * kept, (age + 1) * kept, load, site, rng.random(n)]), never(x)

    def logged(self, x):
        return mostly(np.where(x[:, 1] > 30, 2, x[:, 0] > 4), 3, 0.15) * 0.7 + [0.3, 0, 0]

    def target(self, x):
        return mostly(np.where(x[:, 1] > 40, 2, x[:, 0] + x[:, 2] > 4.5), 3, 0)


class Lender(Problem):
    """Credit lines with long-tailed balances. A default ends the account and loses its balance."""

    columns, categorical = ("balance", "limit", "score", "late", "segment", "visits", "shoe"), ("segment",)
    n_actions, gamma, episode_length = 3, 0.98, 36

    def start(self, n, rng):
        limit = np.exp(rng.normal(1, 0.6, n))
        known = [limit * rng.beta(2, 3, n), limit, rng.normal(0, 1, n), np.zeros(n), rng.integers(0, 5, n)]
        return np.column_stack([*known, rng.poisson(3, n), rng.normal(0, 1, n)])

    def step(self, x, a, rng):
        balance, limit, score, late, segment, _, shoe = x.T
        n = len(x)
        defaults = rng.random(n) < expit(-6 - 0.6 * score + 1.1 * late)
        leaves = rng.random(n) < 0.015 + 0.04 * (a == 2)
        profit = np.where(defaults, -0.8 * balance, 0.03 * balance + 0.02 * (late > 0))
        late = np.where(
            rng.random(n) < expit(-3 - score + 2 * balance / limit + 0.5 * late), np.minimum(late + 1, 4), 0
        )
        limit = np.clip(limit * np.array([1, 1.1, 0.8])[a], 0.3, 20)
        appetite = np.array([0.3, 0.7, 0.5, 0.2, 0.6])[segment.astype(int)]
        balance = np.minimum(0.75 * balance + 0.25 * limit * appetite * rng.gamma(3, 1 / 3, n), limit)
        score = 0.95 * score + rng.normal(0, 0.3, n)
        after = np.column_stack([balance, limit, score, late, segment, rng.poisson(3, n), shoe])
        return profit, after, defaults | leaves

    def logged(self, x):
        return mostly(2 * (x[:, 3] >= 2), 3, 0.4)

    def target(self, x):
        return mostly(np.where(x[:, 3] >= 1, 2, x[:, 2] > 0.7), 3, 0.1)


class Pendulum(Problem):
    """A weak motor swings a pendulum up. The log does so clumsily."""

    columns, categorical = ("angle", "spin"), ()
    n_actions, gamma, episode_length = 3, 0.98, 150

    def start(self, n, rng):
        return np.column_stack([rng.uniform(-np.pi, np.pi, n), rng.uniform(-1, 1, n)])

    def step(self, x, a, rng):
        angle, spin = x.T
        cost = angle**2 + 0.1 * spin**2
        spin = np.clip(spin + 0.05 * (15 * np.sin(angle) + 6 * (a - 1)) + rng.normal(0, 0.05, len(x)), -8, 8)
        return -cost, np.column_stack([(angle + 0.05 * spin + np.pi) % (2 * np.pi) - np.pi, spin]), never(x)

    def _rule(self, x):
        angle, spin = x.T
        energy = spin**2 / 2 + 15 * (np.cos(angle) - 1)
        return 1 - np.sign(np.where(np.abs(angle) < 0.5, 4 * angle + spin, spin * energy))

    def logged(self, x):
        return mostly(self._rule(x), 3, 0.7)

    def target(self, x):
        return mostly(self._rule(x), 3, 0.3)


class Clinic(Problem):
    """Two waiting lists share one doctor, seen along a single path. A long urgent list risks a costly incident."""

    columns, categorical = ("urgent", "routine", "rush"), ()
    n_actions, gamma, episode_length = 2, 0.98, 10**9

    def start(self, n, rng):
        return np.column_stack([rng.integers(0, 4, (n, 2)), rng.integers(0, 2, n)]).astype(float)

    def step(self, x, a, rng):
        urgent, routine, rush = x.T
        u = rng.random((5, len(x)))
        sees_urgent = ((a == 0) & (urgent > 0)) | (routine == 0)
        cost = 2 * urgent + routine + 300 * (u[0] < 0.002 * np.maximum(urgent - 3, 0))
        done = u[1] < 0.7
        urgent = np.clip(urgent - (done & sees_urgent), 0, 29) + (u[2] < 0.2 + 0.25 * rush)
        routine = np.clip(routine - (done & ~sees_urgent), 0, 29) + (u[3] < 0.3)
        return -cost, np.column_stack([urgent, routine, np.where(u[4] < 0.03, 1 - rush, rush)]), never(x)

    def logged(self, x):
        return mostly(x[:, 1] > 3 * x[:, 0], 2, 0.5)

    def target(self, x):
        return mostly(x[:, 1] > x[:, 0] - 2, 2, 0)


class Sensors(Problem):
    """Twenty drifting readings, of which a few mixtures matter. It has one action."""

    columns, categorical = tuple(f"s{i}" for i in range(20)), ()
    n_actions, gamma, episode_length = 1, 0.95, 50

    def start(self, n, rng):
        return rng.normal(0, 1, (n, 20))

    def step(self, x, a, rng):
        reward = 1 + np.sin(x[:, 0] + x[:, 1]) + np.abs(x[:, 2]) * (x[:, 3] > 0) + 0.3 * x[:, 4]
        return reward + rng.normal(0, 1, len(x)), 0.9 * x + np.sqrt(0.19) * rng.normal(0, 1, x.shape), never(x)

    def logged(self, x):
        return np.ones((len(x), 1))

    target = logged

    def exact(self, x):
        """The sum of expected rewards, as every later state is Gaussian."""
        value = np.zeros(len(x))
        for step in range(400):
            mean, spread = 0.9**step * x, np.sqrt(1 - 0.81**step) + 1e-12
            z = mean[:, 2] / spread
            size = spread * (np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2) + z * (2 * ndtr(z) - 1))
            wave = np.sin(mean[:, 0] + mean[:, 1]) * np.exp(-(spread**2))
            value += self.gamma**step * (1 + wave + size * ndtr(mean[:, 3] / spread) + 0.3 * mean[:, 4])
        return value


class Tariff(Problem):
    """Meters billed by rules with hard thresholds, and with little noise: work for trees, not for smooth features."""

    columns, categorical = ("usage", "peak", "credit", "contract", "meter"), ("contract",)
    n_actions, gamma, episode_length = 1, 0.9, 40

    def start(self, n, rng):
        return np.column_stack([rng.normal(0, 1, (n, 3)), rng.integers(0, 3, n), rng.random(n)])

    def step(self, x, a, rng):
        usage, peak, credit, contract, _ = x.T
        bill = 1 + 5 * ((usage > 0.5) & (peak > 0)) - 4 * ((credit < -0.6) & (usage < 1) & (contract == 1))
        after = x.copy()
        after[:, :3] = 0.6 * x[:, :3] + rng.normal(0, 0.8, (len(x), 3))
        return bill + 3.0 * ((peak < -1) & (credit > 0)), after, never(x)

    logged = target = Sensors.logged


PROBLEMS = {kind.__name__.lower(): kind() for kind in (Warehouse, Turbine, Lender, Pendulum, Clinic, Sensors, Tariff)}
