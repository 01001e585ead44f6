"""Gymnasium's own environments, under simple controllers. They need the `bench` extra, and have nothing to draw."""

import numpy as np

from benchmarks.families.family import Family


class Environment(Family):
    """Each row is played by its own copy of the environment, so only the latest batch of episodes can be stepped.

    The hidden columns are the seed of an episode's reset, and the number of its copy.
    """

    hidden, gamma, episode_length, rollouts = 2, 0.98, 200, (40, 50)

    def start(self, n, rng):
        return self._reset(rng.integers(0, 2**31, n), rng)

    def restart(self, x, rng):
        return self._reset(x[:, -2], rng)

    def _reset(self, seeds, rng):
        import gymnasium

        self.copies = [gymnasium.make(self.id).unwrapped for _ in seeds]
        seen = [copy.reset(seed=int(seed))[0] for copy, seed in zip(self.copies, seeds, strict=True)]
        for copy in self.copies:
            copy.np_random = rng  # the same start must not mean the same luck
        return np.column_stack([seen, seeds, np.arange(len(seeds))])

    def step(self, x, a, rng):
        actions = a[:, None] if self.continuous else a.tolist()
        steps = (self.copies[int(copy)].step(action)[:3] for copy, action in zip(x[:, -1], actions, strict=True))
        seen, reward, ended = map(np.array, zip(*steps, strict=True))
        return reward, np.column_stack([seen, x[:, -2:]]), ended

    def habit(self, x):
        return self.plan(x)


class CartPole(Environment):
    id, columns, n_actions, slip = "CartPole-v1", ("place", "speed", "angle", "spin"), 2, 0.7
    rollouts = (25, 800)  # a fall comes by chance, and steps are cheap

    def plan(self, x):
        return x[:, 2] + 0.3 * x[:, 3] > 0

    def target(self, x):
        """Without slips the pole never falls, and every start is worth the same."""
        return self.straying(self.plan(x), 0.55)


class MountainCar(Environment):
    id, columns, n_actions, slip = "MountainCar-v0", ("place", "speed"), 3, 0.3
    gamma, episode_length = 0.99, 300

    def plan(self, x):
        return 2 * (x[:, 1] >= 0)


class Swing(Environment):
    id, columns, continuous = "Pendulum-v1", ("cosine", "sine", "spin"), True
    n_actions, gamma, slip = None, 0.95, 1.0

    def plan(self, x):
        cosine, sine, spin = x[:, :3].T
        lacking = 15 * (1 - cosine) - spin**2 / 2  # the energy still needed to stand upright
        return np.clip(np.where(cosine > 0.9, -10 * sine - 2 * spin, spin * lacking), -2, 2)


class Acrobot(Environment):
    id, columns, n_actions = "Acrobot-v1", ("cosine1", "sine1", "cosine2", "sine2", "spin1", "spin2"), 3
    gamma, episode_length = 0.99, 300

    def plan(self, x):
        return 2 * (x[:, 5] > x[:, 4])


class LunarLander(Environment):
    """The ground differs between resets and is not observed, so no estimate can be exact."""

    id, columns = "LunarLander-v3", ("x", "y", "speed_x", "speed_y", "angle", "spin", "left_leg", "right_leg")
    n_actions, gamma, episode_length, slip = 4, 0.99, 400, 0.2

    def plan(self, x):
        from gymnasium.envs.box2d.lunar_lander import LunarLander, heuristic

        lander = LunarLander()
        return np.array([heuristic(lander, seen) for seen in x])


DEVELOPMENT, KEPT_ASIDE = (CartPole, MountainCar, Swing), (Acrobot, LunarLander)
