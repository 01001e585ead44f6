"""The families for published figures. Do not develop a method on them."""

import numpy as np
from scipy.special import expit

from benchmarks.families.family import Family, drift, heavy
from benchmarks.problems import never


class Regatta(Family):
    """Sail upwind to a line, past an island. Motion is exact, a boat stalls head to wind, and turning loses way."""

    columns, categorical = ("across", "along", "heading", "wind"), ("heading",)
    n_actions, gamma, episode_length = 8, 0.97, 120

    def draw(self, rng):
        self.island, self.radius = rng.uniform(0.4, 0.6, 2), rng.uniform(0.12, 0.2)
        self.speed, self.tide = rng.uniform(0.04, 0.06), rng.uniform(-0.01, 0.01)

    def start(self, n, rng):
        return np.column_stack([rng.random(n), 0.2 * rng.random(n), rng.integers(0, 8, n), rng.uniform(-0.4, 0.4, n)])

    def step(self, x, a, rng):
        across, along, heading, wind = x.T
        angle = a * np.pi / 4
        way = self.speed * (np.cos(angle - wind) < 0.88) * np.where(a == heading, 1, 0.4)
        place = np.clip(np.column_stack([across + way * np.sin(angle) + self.tide, along + way * np.cos(angle)]), 0, 1)
        aground = np.linalg.norm(place - self.island, axis=1) < self.radius
        place = np.where(aground[:, None], x[:, :2], place)
        home = place[:, 1] >= 1
        return 40 * home - 1 - 4 * aground, np.column_stack([place, a, wind]), home

    def habit(self, x):
        return np.where(x[:, 3] > 0, 7, 1)

    def plan(self, x):
        """Take the tack that the wind allows, and reach away from the island when close below it."""
        offset = x[:, :2] - self.island
        close = (np.linalg.norm(offset, axis=1) < self.radius + 0.07) & (offset[:, 1] < 0)
        return np.where(close, np.where(x[:, 3] > 0, 6, 2), self.habit(x))


class Dice(Family):
    """Bank the pot or throw up to three dice, any of which may lose it. A score over the mark wins a prize."""

    columns, n_actions, gamma = ("score", "pot", "throws", "mark"), 4, 1.0

    def draw(self, rng):
        self.episode_length, self.sides = int(rng.integers(15, 30)), rng.integers(6, 11)
        self.prize, self.nerve = rng.uniform(50, 150), self.sides**2 / 2

    def start(self, n, rng):
        mark = np.round(self.episode_length * self.sides * rng.uniform(0.2, 0.6, n))
        return np.column_stack([np.zeros((n, 2)), np.full(n, self.episode_length), mark])

    def step(self, x, a, rng):
        score, pot, throws, mark = x.T
        faces = rng.integers(1, self.sides + 1, (len(x), 3)) * (np.arange(3) < a[:, None])
        banked = pot * (a == 0)
        pot = (pot - banked + faces.sum(1)) * (faces != 1).all(1)
        reward = 0.2 * banked + self.prize * ((throws == 1) & (score + banked > mark))
        return reward, np.column_stack([score + banked, pot, throws - 1, mark]), throws == 1

    def habit(self, x):
        return 2 * (x[:, 1] < self.nerve / 2)

    def plan(self, x):
        return np.where((x[:, 2] == 1) | (x[:, 1] > 0.7 * self.nerve), 0, np.where(x[:, 1] == 0, 3, 1))


class Cab(Family):
    """Wait for a fare, or drive empty to a rank. Each of many zones has its own rush hour, and a few fares are huge."""

    columns, categorical = ("zone", "hour", "weekday", "rain"), ("zone", "weekday")
    gamma, episode_length = 0.94, 70

    def draw(self, rng):
        zones, self.n_actions = rng.integers(60, 140), int(rng.integers(6, 12))
        self.places, self.appeal = rng.random((zones, 2)), rng.normal(-0.3, 1, zones)
        self.rush, self.fares = rng.choice([8, 13, 18, 23], zones), rng.lognormal(2.5, 0.4, zones)
        self.ranks, self.tail = np.argsort(-self.appeal)[: self.n_actions - 1], rng.uniform(2.3, 3.5)
        self.miles = 10 * np.abs(self.places[:, None] - self.places).sum(2)

    def start(self, n, rng):
        return np.column_stack([*(rng.integers(0, top, n) for top in (len(self.places), 24, 7)), rng.normal(0, 1, n)])

    def step(self, x, a, rng):
        zone, hour, weekday = x[:, :3].T.astype(int)
        n, waits_at = len(x), np.where(a == 0, zone, self.ranks[a - 1])
        rush = np.cos((hour - self.rush[waits_at] - 3 * (weekday >= 5)) * np.pi / 12)
        hired = rng.random(n) < expit(self.appeal[waits_at] + 1.5 * rush + (x[:, 3] > 0.8) - 1.5 * (a > 0))
        profit = hired * self.fares[waits_at] * heavy(n, self.tail, rng) - 0.4 * self.miles[zone, waits_at]
        zone = np.where(hired, rng.integers(0, len(self.places), n), waits_at)
        after = np.column_stack([zone, (hour + 1) % 24, (weekday + (hour == 23)) % 7, drift(x[:, 3], 0.85, rng)])
        return profit, after, never(x)

    def habit(self, x):
        return np.zeros(len(x))

    def plan(self, x):
        zone = x[:, 0].astype(int)
        return (self.appeal[zone] < -0.5) * (1 + self.miles[:, self.ranks].argmin(1)[zone])


class Fishery(Family):
    """Independent pairs of seasons. Effort is any amount, growth multiplies, and a thin stock stops breeding."""

    columns, continuous, pairs = ("stock", "price", "warmth", "survey"), True, True
    n_actions, gamma, episode_length, slip = None, 0.92, 1, 0.15

    def draw(self, rng):
        self.growth, self.thin, self.cost = rng.uniform(0.4, 0.7), rng.uniform(0.15, 0.25), rng.uniform(5, 15)

    def start(self, n, rng):
        stock = rng.uniform(0, 1.3, n)
        return np.column_stack([stock, rng.lognormal(0, 0.5, n), rng.normal(0, 1, n), stock * rng.lognormal(0, 0.2, n)])

    def step(self, x, a, rng):
        stock, price, warmth, _ = x.T
        n, effort = len(x), np.clip(a, 0, 0.9)
        left = stock * (1 - effort)
        rate = np.where(left < self.thin, -0.1, self.growth * (1 - left - 0.15 * warmth))
        grown, later_price = left * np.exp(rate + rng.normal(0, 0.1, n)), price**0.8 * rng.lognormal(0, 0.3, n)
        after = np.column_stack([grown, later_price, drift(warmth, 0.85, rng), grown * rng.lognormal(0, 0.2, n)])
        return effort * (100 * stock * price - self.cost), after, grown < 0.03

    def habit(self, x):
        return 0.15 + 0.2 * x[:, 3]

    def plan(self, x):
        return np.clip(0.55 * (x[:, 0] - 0.3) + 0.08 * np.log(x[:, 1]), 0, 0.55)


class Athlete(Family):
    """Set a week's training. Fitness wins prizes, fatigue risks a career, and the log does not show who is frail."""

    columns, hidden = ("week", "fitness", "fatigue", "talent"), 1
    n_actions, gamma, episode_length = 5, 0.97, 80

    def draw(self, rng):
        self.frail, self.frailty, self.races = rng.uniform(0.2, 0.4), rng.uniform(2, 3), rng.integers(4, 8)
        self.recovery, self.surgery = rng.uniform(0.6, 0.75), rng.uniform(30, 80)

    def start(self, n, rng):
        return self.restart(np.column_stack([np.zeros(n), rng.random((n, 2)), rng.normal(0, 1, n)]), rng)

    def restart(self, x, rng):
        return np.column_stack([x[:, :4], rng.random(len(x)) < self.frail])

    def step(self, x, a, rng):
        week, fitness, fatigue, talent, frail = x.T
        n, form = len(x), fitness - 0.6 * fatigue + 0.3 * talent
        prize = (week % self.races == self.races - 1) * 15 * np.exp(form + rng.normal(0, 0.3, n))
        injured = rng.random(n) < expit(-6.5 + 1.3 * fatigue + self.frailty * frail)
        fitness = 0.92 * fitness + 0.08 * np.sqrt(a)
        fatigue = self.recovery * fatigue + 0.13 * a * rng.gamma(8, 1 / 8, n) * (1 + 0.3 * frail)
        return 1 + prize - self.surgery * injured, np.column_stack([week + 1, fitness, fatigue, talent, frail]), injured

    def habit(self, x):
        return np.where(x[:, 2] > 1.4, 1, 3)

    def plan(self, x):
        return np.where(x[:, 0] % self.races == self.races - 2, 0, np.where(x[:, 2] > 0.9, 1, 3))


class Press(Family):
    """One press prints several jobs, along a single path. A change of plates loses the hour; sensors say little."""

    categorical, gamma, episode_length, slip = ("plate",), 0.95, 10**9, 0.25

    def draw(self, rng):
        self.n_actions = jobs = int(rng.integers(3, 6))
        self.orders, self.fees = 1.3 * rng.dirichlet(np.full(jobs, 4)), rng.uniform(2, 6, jobs)
        self.cleaning, self.sensors = rng.uniform(0, 4, (jobs, jobs)) * (1 - np.eye(jobs)), rng.uniform(0.3, 1.5, 6)
        self.columns = ("plate", "heat", *(f"queue{i}" for i in range(jobs)), *(f"sensor{i}" for i in range(6)))

    def _with_sensors(self, plate, heat, queues, rng):
        return np.column_stack([plate, heat, queues, heat[:, None] * self.sensors + rng.normal(0, 0.3, (len(heat), 6))])

    def start(self, n, rng):
        queues = rng.integers(0, 6, (n, self.n_actions))
        return self._with_sensors(rng.integers(0, self.n_actions, n), rng.random(n), queues, rng)

    def step(self, x, a, rng):
        plate, heat, queues, rows = x[:, 0].astype(int), x[:, 1], x[:, 2:-6].copy(), np.arange(len(x))
        printed = np.minimum(queues[rows, a], 5) * (a == plate)
        jams = rng.random(len(x)) < 0.002 + 0.04 * (heat > 1)
        profit = printed * self.fees[a] - self.cleaning[plate, a] - 0.1 * queues.sum(1) - 40 * jams
        queues[rows, a] -= printed
        queues = np.minimum(queues + rng.poisson(self.orders, queues.shape), 20)
        return profit, self._with_sensors(a, 0.8 * heat + 0.12 * printed, queues, rng), never(x)

    def _stay_until(self, x, left, priority):
        plate, queues = x[:, 0].astype(int), x[:, 2:-6]
        return np.where(queues[np.arange(len(x)), plate] > left, plate, (queues * priority).argmax(1))

    def habit(self, x):
        return self._stay_until(x, 0, 1)

    def plan(self, x):
        return self._stay_until(x, 2, self.fees)


FAMILIES = (Regatta, Dice, Cab, Fishery, Athlete, Press)
