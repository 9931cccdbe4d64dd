"""SEISMIC (Zhao, Erdogdu, He, Rajaraman and Leskovec, KDD 2015): a self-exciting point process.

Departures: the memory kernel's constants, the mean degree n* and the paper's correction factor are chosen from a grid
on the training cascades, because the published ones suit only Twitter; so is a prior on the infectiousness (possibly
none), because our cascades have far fewer than the paper's 50 shares, and a power of the follower counts (possibly 1),
which a partial graph distorts; the window is half the age on any time scale; shares are counted up to the horizon;
everyone has one follower more than the graph shows; and a supercritical cascade gets a large forecast, not an infinite
one.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from cassim.model.data.cascades import Cases, Examples
from cassim.model.data.ragged import Array, row_of
from cassim.model.data.world import World
from cassim.model.forecasters.base import Estimate, Forecaster
from cassim.model.forecasters.baselines.base import latest, require_edges
from cassim.model.forecasters.baselines.local_graph import follower_counts

PLATEAUS = np.geomspace(1 / 48, 16 / 3, 9)  # as shares of the age; the third is the published 300 s in an hour
THETAS = (0.2314843, 0.5, 0.8, 1.5, 3.0)
MEAN_DEGREES = (0, 1, 3, 5, 10, 20, 50, 100)
FOLLOWER_POWERS = (1.0, 0.5, 0.0)
PRIOR_SHARES = (0, 1, 4, 16)
CORRECTIONS = np.geomspace(1 / 8, 8, 25)
MIN_EVENTS, MAX_BRANCHING = 5, 0.8  # the fewest shares in the window, and the most offspring of a share


class Kernel(NamedTuple):
    """The density of reaction times: flat up to the plateau, then falling with the power 1 + theta."""

    plateau: float
    theta: float

    def mass(self, time: Array) -> Array:
        """The share of reactions that come within `time`."""
        x = np.maximum(time / self.plateau, 0)
        return (self.theta * np.minimum(x, 1) + 1 - np.maximum(x, 1) ** -self.theta) / (1 + self.theta)

    def mass_integral(self, time: Array) -> Array:
        theta, x = self.theta, np.maximum(time / self.plateau, 0)
        flat, tail = np.minimum(x, 1), np.maximum(x, 1)
        return self.plateau * (tail - 1 + (theta * flat**2 / 2 - (tail ** (1 - theta) - 1) / (1 - theta)) / (1 + theta))


class Events(NamedTuple):
    """Each case's post and shares. Times are shares of its age."""

    ptr: Array
    elapsed: Array
    followers: Array

    def recent(self, kernel: Kernel) -> tuple[Array, Array]:
        """Shares and exposures, weighted by a triangular window. Their ratio is the infectiousness."""
        case, first = row_of(self.ptr), self.ptr[:-1]
        window = np.maximum(0.5, self.elapsed[np.maximum(first, self.ptr[1:] - MIN_EVENTS - 1)])[case]
        shares = np.maximum(1 - self.elapsed / window, 0)
        shares[first] = 0
        passed = (kernel.mass_integral(self.elapsed) - kernel.mass_integral(self.elapsed - window)) / window
        return np.bincount(case, shares), np.bincount(case, self.followers * (kernel.mass(self.elapsed) - passed))

    def pending(self, kernel: Kernel, remaining: float) -> Array:
        """The followers who have yet to react, and will within the remaining time."""
        waiting = kernel.mass(self.elapsed + remaining) - kernel.mass(self.elapsed)
        return np.bincount(row_of(self.ptr), self.followers * waiting)


def list_events(world: World, cases: Cases) -> Events:
    early, case = cases.early, row_of(cases.early.ptr)
    elapsed = 1 - early.delay / np.maximum(cases.age, 1)[case]
    return Events(early.ptr, elapsed, 1 + follower_counts(world, cases, case, early.user))


class Constants(NamedTuple):
    plateau: float
    theta: float
    follower_power: float
    prior_shares: float
    prior_exposures: float
    mean_degree: float
    correction: float

    def growth(self, shares: Array, exposures: Array, pending: Array, observed: Array) -> Array:
        rate = (shares + self.prior_shares) / np.maximum(exposures + self.prior_exposures, 1e-9)
        further = rate * pending / (1 - np.minimum(rate * self.mean_degree, MAX_BRANCHING))
        return np.log2(1 + self.correction * further / observed)


def summarise(world: World, events: Events, kernel: Kernel, follower_power: float) -> tuple[Array, Array, Array, Array]:
    """The arguments of `Constants.growth`."""
    events = events._replace(followers=events.followers**follower_power)
    remaining = world.task.horizon / world.task.observe - 1
    return *events.recent(kernel), events.pending(kernel, remaining), np.diff(events.ptr)


class Seismic(Forecaster):
    predicts = ("size",)

    def learn(self, world: World, train: Examples, validation: Examples | None) -> None:
        require_edges(world, "SEISMIC")
        train = latest(train, 2000)
        events, growth, tried = list_events(world, train.cases), train.growth, []
        for kernel, power in product(map(Kernel._make, product(PLATEAUS, THETAS)), FOLLOWER_POWERS):
            summary = shares, exposures, _, _ = summarise(world, events, kernel, power)
            per_share = (exposures.sum() + 1) / (shares.sum() + 1)
            for prior, degree, correction in product(PRIOR_SHARES, MEAN_DEGREES, CORRECTIONS):
                constants = Constants(*kernel, power, prior, prior * per_share, degree, correction)
                tried.append((((constants.growth(*summary) - growth) ** 2).mean(), constants))
        self.state["constants"] = np.array(min(tried)[1])

    def estimate(self, world: World, cases: Cases) -> Estimate:
        constants = Constants(*self.state["constants"])
        kernel = Kernel(constants.plateau, constants.theta)
        summary = summarise(world, list_events(world, cases), kernel, constants.follower_power)
        return Estimate(constants.growth(*summary))
