"""What all baselines share: how much they train on, how they choose a setting, and how they decline unsuited data."""

import numpy as np

from cassim.model.data.cascades import Cases, Examples
from cassim.model.data.ragged import Array, end_to_end
from cassim.model.data.world import World
from cassim.model.errors import CassimError
from cassim.model.forecasters.base import Estimate, rank_users

TRAINING_CASES = 20_000  # inputs are prepared once and held in memory


class Unsuited(CassimError):
    """The model lacks an input that it needs, or would not fit in memory."""


def from_shares(usual_growth: float, cases: Cases, parts: list[tuple[Array, Array, Array]]) -> Estimate:
    """From (case, user, their share of its next adoptions), of which there are as many as is usual."""
    case, user, share = end_to_end(parts)
    new = np.maximum(cases.observed * (np.exp2(usual_growth) - 1), 0.1)
    return Estimate(adopters=rank_users(case, user, -np.expm1(-share * new[case]), cases.n))


def latest(examples: Examples, limit: int = TRAINING_CASES) -> Examples:
    return examples.take(np.arange(examples.cases.n)[-limit:])


def require_edges(world: World, model: str) -> None:
    adjacencies = (graph.followees for graph in world.graphs)
    if not any(len(a.user) and (not len(a.known_at) or a.known_at.min() <= world.task.end) for a in adjacencies):
        raise Unsuited(f"{model} needs a social graph, and this data has no edges: add follows or change --model.")


def closest(guesses: list[Array], validation: Examples) -> int:
    """Which of these forecasts of the growth has the least squared error."""
    return int(((guesses - validation.growth) ** 2).mean(1).argmin())
