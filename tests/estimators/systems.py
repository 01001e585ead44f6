"""A process whose values have a closed form: columns decay towards 0, and the reward is linear in the first two."""

import numpy as np
import pyarrow as pa

import kbb

DECAY = 0.8


def walk(rows=4000, columns=3, seed=0, length=20, noise=0.5, shocks=None):
    """A log as a dict of columns. `shocks` draws the innovations, which are Gaussian by default."""
    rng = np.random.default_rng(seed)
    episodes = max(1, rows // length)
    shocks = shocks or (lambda rng, size: rng.normal(size=size))
    x = shocks(rng, (episodes, length, columns))
    for step in range(1, length):
        x[:, step] = DECAY * x[:, step - 1] + 0.6 * x[:, step]
    x = x.reshape(-1, columns)
    return as_columns(x) | {
        "reward": 2 + x[:, 0] - 0.5 * x[:, 1] + noise * rng.normal(size=len(x)),
        "episode": np.repeat(np.arange(episodes), length),
        "time": np.tile(np.arange(length), episodes),
    }


def as_columns(x):
    return {f"x{i}": column for i, column in enumerate(x.T)}


def true_values(x, gamma):
    return 2 / (1 - gamma) + (x[:, 0] - 0.5 * x[:, 1]) / (1 - gamma * DECAY)


def probes(columns=3):
    return np.random.default_rng(99).normal(size=(300, columns)).clip(-2.5, 2.5)


def fit(log, gamma=0.9, **settings):
    return kbb.evaluate(log, gamma, state=[name for name in log if name.startswith("x")], **settings)


def values(model, x, **more):
    return np.asarray(model.predict(pa.table(as_columns(x) | more)).values)


def relative_error(found, true):
    return np.sqrt(np.mean((found - true) ** 2) / np.mean(true**2))


def error(model, gamma=0.9, columns=3, **more):
    x = probes(columns)
    return relative_error(values(model, x, **more), true_values(x, gamma))
