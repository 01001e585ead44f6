"""The families on which methods are developed."""

import numpy as np
from scipy.special import expit

from benchmarks.families.family import Family, drift, heavy
from benchmarks.problems import never


class Hotel(Family):
    """Price one night's rooms as the night nears. Nothing is discounted, and an unsold room is worth nothing."""

    columns, categorical, gamma = ("rooms", "days", "interest", "season"), ("season",), 1.0

    def draw(self, rng):
        self.n_actions, self.episode_length = int(rng.integers(5, 9)), int(rng.integers(20, 36))
        self.prices, self.seasons = np.linspace(60, 220, self.n_actions), rng.uniform(0.5, 1.8, 4)
        self.budget, self.last_minute = rng.uniform(100, 140), rng.integers(3, 8)

    def start(self, n, rng):
        days = np.full(n, self.episode_length)
        return np.column_stack([rng.integers(10, 45, n), days, rng.normal(0, 1, n), rng.integers(0, 4, n)])

    def step(self, x, a, rng):
        rooms, days, interest, season = x.T
        willing = expit((self.budget + 50 * (days <= self.last_minute) - self.prices[a]) / 25)
        sold = np.minimum(rooms, rng.poisson(2 * self.seasons[season.astype(int)] * np.exp(0.4 * interest) * willing))
        after = np.column_stack([rooms - sold, days - 1, drift(interest, 0.9, rng), season])
        return sold * self.prices[a], after, (days == 1) | (sold == rooms)

    def habit(self, x):
        return np.full(len(x), self.n_actions // 3)

    def plan(self, x):
        scarcity = 0.75 - 0.3 * x[:, 0] / x[:, 1] + 0.1 * x[:, 2]
        return np.clip(scarcity * self.n_actions, 1, self.n_actions - 1).astype(int)


class Forklift(Family):
    """Drive round racks to the loading bay. Motion is exact, racks stop it, and a walkway is fined."""

    columns, n_actions, gamma, episode_length = ("east", "north", "load"), 4, 0.97, 150

    def draw(self, rng):
        self.racks, self.gap = np.arange(1, 4) / 4 + rng.uniform(-0.05, 0.05, 3), rng.uniform(0.2, 0.3)
        self.speed, self.walkway, self.slip = rng.uniform(0.07, 0.1), rng.uniform(0.4, 0.5), rng.uniform(0.35, 0.5)

    def start(self, n, rng):
        return rng.random((n, 3))

    def _clear(self, aisle, north):
        """Whether the rack to an aisle's east is open here. Racks leave their gaps at alternate ends."""
        return np.where(aisle % 2, north, 1 - north) < self.gap

    def step(self, x, a, rng):
        east, north, load = x.T
        stride = self.speed * (1 - 0.4 * load)
        onward = np.maximum(east + stride * np.array([1, -1, 0, 0])[a], 0)
        aisle, entered = np.searchsorted(self.racks, [east, onward])
        bumped = (aisle != entered) & ~self._clear(np.minimum(aisle, entered), north)
        east, north = np.where(bumped, east, onward), np.clip(north + stride * np.array([0, 0, 1, -1])[a], 0, 1)
        fined = (np.abs(north - self.walkway) < 0.08) & (load > 0.5)
        return 60 * load * (east >= 1) - 1 - 2 * bumped - 3 * fined, np.column_stack([east, north, load]), east >= 1

    def plan(self, x):
        aisle = np.searchsorted(self.racks, x[:, 0])
        return np.where((aisle == 3) | self._clear(aisle, x[:, 1]), 0, 2 + aisle % 2)

    def habit(self, x):
        """Head east until close to the rack, and only then look for its gap."""
        room = np.append(self.racks, 1)[np.searchsorted(self.racks, x[:, 0])] - x[:, 0]
        return np.where(room > self.speed, 0, self.plan(x))


class Vending(Family):
    """Refill machines at over a hundred sites. Offices are dead at weekends, and everyone spends after payday."""

    columns, categorical = ("site", "stock", "weekday", "day", "warmth"), ("site", "weekday")
    n_actions, gamma, episode_length, slip = 2, 0.95, 60, 0.25

    def draw(self, rng):
        sites = rng.integers(100, 250)
        self.shares, self.traffic = rng.dirichlet(np.full(sites, 1.5)), rng.lognormal(1.6, 0.5, sites)
        self.weekend, self.trip = rng.choice([0.1, 1.8], sites), rng.uniform(8, 25, sites)
        self.payday = rng.integers(0, 25)

    def start(self, n, rng):
        site = rng.choice(len(self.shares), n, p=self.shares)
        return np.column_stack([site, *(rng.integers(0, top, n) for top in (61, 7, 30)), rng.normal(0, 1, n)])

    def step(self, x, a, rng):
        site, stock, weekday, day = x[:, :4].T.astype(int)
        calendar = np.where(weekday >= 5, self.weekend[site], 1) * (1 + 0.7 * ((day - self.payday) % 30 < 5))
        stock = np.where(a, 60, stock)
        sold = np.minimum(stock, rng.poisson(self.traffic[site] * calendar * np.exp(0.2 * x[:, 4])))
        after = np.column_stack([site, stock - sold, (weekday + 1) % 7, (day + 1) % 30, drift(x[:, 4], 0.8, rng)])
        return 1.5 * sold - a * self.trip[site], after, never(x)

    def habit(self, x):
        return (x[:, 2] == 0) & (x[:, 1] < 30)

    def plan(self, x):
        return x[:, 1] < self.traffic[x[:, 0].astype(int)]


class Patching(Family):
    """Leave, patch or rebuild a server that is seldom breached. Most columns echo the threat, or mean nothing."""

    n_actions, gamma, episode_length, slip = 3, 0.96, 80, 0.25

    def draw(self, rng):
        self.echoes, self.idle = rng.uniform(0.5, 1.5, rng.integers(4, 8)), rng.integers(4, 10)
        gauges = (f"gauge{i}" for i in range(len(self.echoes) + self.idle))
        self.columns = ("holes", "threat", "worth", *gauges)
        self.risk, self.loss, self.exposed = rng.uniform(-7, -6), rng.uniform(80, 160), rng.integers(4, 8)

    def _with_gauges(self, holes, threat, worth, rng):
        gauges = rng.normal(0, 0.3, (len(holes), len(self.echoes) + self.idle))
        gauges[:, : len(self.echoes)] += threat[:, None] * self.echoes
        return np.column_stack([holes, threat, worth, gauges])

    def start(self, n, rng):
        return self._with_gauges(rng.integers(0, 8, n), rng.normal(0, 1, n), rng.lognormal(0, 0.4, n), rng)

    def step(self, x, a, rng):
        holes, threat, worth = x[:, :3].T
        holes = np.floor(holes * np.array([1, 0.5, 0])[a])
        breached = rng.random(len(x)) < expit(self.risk + 0.15 * holes + 1.5 * (holes > self.exposed) + 0.7 * threat)
        profit = worth * (5 - np.array([0, 3, 8])[a] - self.loss * breached)
        holes = np.minimum(holes * ~breached + rng.poisson(1, len(x)), 30)
        return profit, self._with_gauges(holes, drift(threat, 0.92, rng), worth, rng), never(x)

    def habit(self, x):
        return x[:, 0] > 11

    def plan(self, x):
        return np.digitize(x[:, 0] + 2 * x[:, 1], [6, 13])


class Battery(Family):
    """One battery trades power hour by hour, along a single path. Prices spike, and reversing the flow wears it."""

    columns, categorical = ("charge", "hour", "price", "flow"), ("flow",)
    n_actions, gamma, episode_length = 3, 0.97, 10**9

    def draw(self, rng):
        self.peak, self.swing, self.tail = rng.integers(16, 21), rng.uniform(0.4, 0.7), rng.uniform(2.5, 4)
        self.rate, self.wear = rng.uniform(0.12, 0.25), rng.uniform(0.2, 1)

    def start(self, n, rng):
        return np.column_stack([rng.random(n), rng.integers(0, 24, n), rng.lognormal(3.5, 0.3, n), np.ones(n)])

    def step(self, x, a, rng):
        charge, hour, price, flow = x.T
        moved = np.clip(charge + self.rate * (a - 1), 0, 1) - charge
        profit = -price * moved * np.where(moved > 0, 1, 0.9) - self.wear * (np.abs(a - flow) == 2)
        usual = 35 * np.exp(self.swing * np.cos((hour + 1 - self.peak) * np.pi / 12))
        price = np.sqrt(price * usual) * heavy(len(x), self.tail, rng)
        return profit, np.column_stack([charge + moved, (hour + 1) % 24, price, a]), never(x)

    def habit(self, x):
        return 1 - np.round(np.cos((x[:, 1] - self.peak) * np.pi / 12))

    def plan(self, x):
        return 2 - np.digitize(x[:, 2], [25, 45])


class Cluster(Family):
    """Choose how many servers to run, up to 25. Starting one costs, and a backlog over the limit is fined."""

    columns, gamma, episode_length, slip = ("running", "backlog", "traffic", "hour"), 0.93, 96, 0.5

    def draw(self, rng):
        self.n_actions, self.boot = int(rng.integers(18, 26)), rng.uniform(0.3, 1)
        self.limit, self.fine, self.swing = rng.uniform(5, 12), rng.uniform(5, 15), rng.uniform(0.3, 0.6)

    def start(self, n, rng):
        running = rng.integers(1, self.n_actions + 1, n)
        return np.column_stack([running, rng.exponential(3, n), rng.normal(0, 1, n), rng.integers(0, 24, n)])

    def _load(self, x):
        return 0.4 * self.n_actions * np.exp(0.25 * x[:, 2]) * (1 + self.swing * np.sin(x[:, 3] * np.pi / 12))

    def step(self, x, a, rng):
        running, backlog, traffic, hour = x.T
        work = backlog + self._load(x) * rng.gamma(20, 1 / 20, len(x))
        done = np.minimum(work, (a + 1 + np.minimum(a + 1, running)) / 2)  # a new server works half of its first hour
        backlog = np.minimum(work - done, 40)
        profit = 2.5 * done - (a + 1) - self.boot * np.maximum(a + 1 - running, 0) - self.fine * (backlog > self.limit)
        return profit, np.column_stack([a + 1, backlog, drift(traffic, 0.9, rng), (hour + 1) % 24]), never(x)

    def habit(self, x):
        return np.minimum(self._load(x) + 0.2 * x[:, 1], self.n_actions - 1).astype(int)

    def plan(self, x):
        needed = np.minimum(1.15 * self._load(x) + 0.5 * x[:, 1], self.n_actions - 1).astype(int)
        return np.where(np.abs(needed + 1 - x[:, 0]) <= 1, x[:, 0] - 1, needed)


class Venture(Family):
    """Independent pairs of a firm's quarters. It pays out or reinvests, and its size multiplies everything."""

    columns, categorical = ("size", "momentum", "debt", "sector"), ("sector",)
    n_actions, gamma, episode_length, pairs = 4, 0.92, 1, True

    def draw(self, rng):
        self.margins, self.growth = rng.uniform(0.05, 0.25, rng.integers(6, 14)), rng.uniform(0.04, 0.08)
        self.tail, self.covenant = rng.uniform(2.3, 3.5), rng.uniform(0.55, 0.75)

    def start(self, n, rng):
        sector = rng.integers(0, len(self.margins), n)
        return np.column_stack([rng.lognormal(2, 1, n), rng.normal(0, 1, n), rng.random(n), sector])

    def step(self, x, a, rng):
        size, momentum, debt, sector = x.T
        n, kept = len(x), a / 3
        payout = size * self.margins[sector.astype(int)] * (1 - 0.8 * kept) * heavy(n, self.tail, rng)
        size = size**0.97 * np.exp(0.02 + self.growth * (kept * (1 + momentum)) + rng.normal(0, 0.12, n))
        folds = rng.random(n) < 0.01 + 0.12 * (debt > self.covenant)
        debt = np.clip(debt + 0.05 - 0.12 * kept + rng.normal(0, 0.04, n), 0, 1)
        return payout, np.column_stack([size, drift(momentum, 0.8, rng), debt, sector]), folds

    def habit(self, x):
        return 1 + (x[:, 0] < 5)

    def plan(self, x):
        return np.where(x[:, 2] > self.covenant - 0.12, 3, 2 * (x[:, 1] > 0.8))


class Kiln(Family):
    """Set a burner, by any amount. Ware sells only from a narrow band of heat, and the lining answers slowly."""

    columns, continuous = ("heat", "lining", "damp", "shift"), True
    n_actions, gamma, episode_length = None, 0.95, 100

    def draw(self, rng):
        self.ideal, self.band, self.lag = rng.uniform(0.9, 1.2), rng.uniform(0.1, 0.2), rng.uniform(0.05, 0.15)
        self.fuel, self.slip = rng.uniform(1, 2), rng.uniform(0.3, 0.45)

    def start(self, n, rng):
        return np.column_stack([rng.uniform(0.3, 1.4, (n, 2)), rng.normal(0, 1, n), rng.integers(0, 3, n)])

    def step(self, x, a, rng):
        heat, lining, damp, shift = x.T
        burner = np.clip(a, 0, 2.5)
        profit = 8 * (np.abs(heat - self.ideal) < self.band) - 10 * (heat > self.ideal + 0.35) - self.fuel * burner**2
        after = 0.5 * heat + 0.25 * (lining + burner) - 0.05 * damp + rng.normal(0, 0.03, len(x))
        lining = lining + self.lag * (heat - lining)
        return profit, np.column_stack([after, lining, drift(damp, 0.9, rng), (shift + 1) % 3]), never(x)

    def habit(self, x):
        return self.ideal - 0.1 + 0.5 * (self.ideal - x[:, 0])

    def plan(self, x):
        return np.clip(self.ideal + 0.8 * (self.ideal - x[:, 0]) + 0.15 * x[:, 2], 0, 2)


class Donors(Family):
    """Rest, write to or ring a donor, who tires of being asked. The log does not show which donors are devoted."""

    columns, hidden = ("months", "pestered", "last_gift", "income"), 1
    rollouts = (200, 8000)  # returns differ greatly between kinds
    n_actions, gamma, episode_length = 3, 0.96, 48

    def draw(self, rng):
        self.kinds, self.lapse = rng.dirichlet([12, 8, 5]), np.array([0.2, 0.05, 0.008]) * rng.uniform(0.7, 1.3, 3)
        self.giving, self.memory = np.array([-2, -1, 0]) + rng.normal(0, 0.3, 3), rng.uniform(0.6, 0.85)

    def start(self, n, rng):
        return self.restart(np.column_stack([np.zeros((n, 3)), rng.lognormal(0, 0.5, n)]), rng)

    def restart(self, x, rng):
        return np.column_stack([x[:, :4], rng.choice(3, len(x), p=self.kinds)])

    def step(self, x, a, rng):
        months, pestered, last_gift, income, kind = x.T
        n, kind = len(x), kind.astype(int)
        gives = rng.random(n) < expit(self.giving[kind] + 0.9 * a - 0.5 * pestered)
        gift = gives * income * rng.lognormal(3, 0.5, n)
        lapses = rng.random(n) < self.lapse[kind] * (1 + 0.25 * pestered)
        after = np.column_stack([months + 1, self.memory * pestered + a, np.where(gives, gift, last_gift), income])
        return gift - np.array([0, 0.5, 3])[a], np.column_stack([after, kind]), lapses

    def habit(self, x):
        return np.ones(len(x))

    def plan(self, x):
        return (x[:, 1] < 1) * (1 + (x[:, 3] > 1))


FAMILIES = (Hotel, Forklift, Vending, Patching, Battery, Cluster, Venture, Kiln, Donors)
