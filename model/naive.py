"""The naive forecaster: every cascade grows by the usual factor, and the most active users are next."""

from cassim.model.cascades import Cases
from cassim.model.forecaster import Estimate, Forecaster
from cassim.model.world import World


class Naive(Forecaster):
    def estimate(self, world: World, cases: Cases) -> Estimate:
        return Estimate()
