"""The naive forecaster: every cascade grows by the usual factor, and the most active users are next."""

from cassim.model.data.cascades import Cases
from cassim.model.data.world import World
from cassim.model.forecasters.base import Estimate, Forecaster


class Naive(Forecaster):
    def estimate(self, world: World, cases: Cases) -> Estimate:
        return Estimate()
