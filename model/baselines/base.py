"""What all baselines share: how the options reach them, and how they decline data that they cannot use."""

import numpy as np

from cassim.model.cascades import Cases, Examples
from cassim.model.errors import CassimError
from cassim.model.forecaster import Ranking, rank_users
from cassim.model.naive import Naive
from cassim.model.options import Options
from cassim.model.ragged import Array
from cassim.model.world import World

TRAINING_CASES = 20_000  # inputs are prepared once and held in memory


class Unsuited(CassimError):
    """The model lacks an input that it needs, or would not fit in memory."""


class Baseline(Naive):
    def scaled(self, option: str, published: float) -> float:
        """A baseline's own setting, moved by the factor by which the option differs from its default."""
        return published * getattr(self.options, option) / getattr(Options, option)

    def width(self, published: int) -> int:
        return max(2, round(self.scaled("hidden", published)))

    def rank_shares(self, world: World, cases: Cases, case: Array, user: Array, share: Array) -> Ranking:
        """From each user's share of a case's next adoptions, of which there are as many as is usual."""
        new = cases.observed * (np.exp2(self._usual_growth(world)) - 1)
        return rank_users(case, user, -np.expm1(-share * np.maximum(new, 0.1)[case]), cases.n)


def latest(examples: Examples, limit: int = TRAINING_CASES) -> Examples:
    return examples.take(np.arange(examples.cases.n)[-limit:])


def require_edges(world: World, model: str) -> None:
    adjacencies = (graph.followees for graph in world.graphs)
    if not any(len(a.user) and (not len(a.known_at) or a.known_at.min() <= world.task.end) for a in adjacencies):
        raise Unsuited(f"{model} needs a social graph, and this data has no edges: add follows or change --model.")
