"""The one interface behind which every model is trained, stored and asked."""

from abc import ABC, abstractmethod
from importlib import import_module
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from cassim.model.arrays import Arrays, nest, part_of
from cassim.model.cascades import Cases, pair_keys
from cassim.model.names import FORECASTERS
from cassim.model.options import Options
from cassim.model.ragged import Array, row_of, to_ptr
from cassim.model.world import World

# The levels at which a size's distribution is given: dense in the upper tail, where taking off is decided.
LEVELS = np.concatenate([[0.001, 0.005], np.arange(1, 100) / 100, [0.993, 0.996, 0.998, 0.999]])
LOW, HIGH = np.searchsorted(LEVELS, [0.1, 0.9])


class Ranking(NamedTuple):
    """For each case, users who have yet to adopt, likeliest first."""

    ptr: Array
    user: Array
    probability: Array

    @property
    def case(self) -> Array:
        return row_of(self.ptr)

    @property
    def rank(self) -> Array:
        """Counted from 0."""
        return np.arange(len(self.user)) - self.ptr[self.case]

    def holds(self, case: Array, user: Array) -> Array:
        return np.isin(pair_keys(case, user), pair_keys(self.case, self.user))


def rank_users(case: Array, user: Array, probability: Array, cases: int) -> Ranking:
    order = np.lexsort((-probability, case))
    return Ranking(to_ptr(np.bincount(case, minlength=cases)), user[order], probability[order].astype(np.float64))


class Forecast(NamedTuple):
    size: Array  # [cases]
    quantiles: Array  # [cases, LEVELS]: of the size
    adopters: Ranking

    @property
    def low(self) -> Array:
        """Rounded, as sizes are whole: a bound just above the observed size would rule out that nobody else comes."""
        return np.minimum(self.quantiles[:, LOW].round(), self.size)

    @property
    def high(self) -> Array:
        return np.maximum(self.quantiles[:, HIGH].round(), self.size)

    def chance_of(self, threshold: int, observed: Array) -> Array:
        """The probability of ending with at least `threshold` users."""
        edge = np.log(threshold - 0.5)  # sizes are whole numbers
        chances = []
        for quantiles in np.log(self.quantiles):
            # Beyond the last level the tail is taken to fall with the square of the size.
            tail = np.exp(-2 * max(edge - quantiles[-1], 0))
            chances.append((1 - np.interp(edge, quantiles, LEVELS)) * tail * (quantiles[-1] > quantiles[0]))
        return np.where(observed >= threshold, 1.0, chances)


def forecast_from_growth(world: World, cases: Cases, growth: Array, spread: Array, adopters: Ranking) -> Forecast:
    """From log2 growth and its quantiles. No cascade shrinks, and one past the horizon is over."""
    is_open = cases.age < world.task.horizon
    size = cases.observed * np.exp2(np.clip(growth, 0, 30) * is_open)
    quantiles = cases.observed[:, None] * np.exp2(np.clip(spread, 0, 30) * is_open[:, None])
    return Forecast(size, quantiles, adopters._replace(probability=adopters.probability * is_open[adopters.case]))


class Forecaster(ABC):
    """All that a forecaster learns is in `state`, so storing one is storing named arrays."""

    predicts: ClassVar[tuple[str, ...]] = ("size", "adopters")  # the rest of a forecast is the naive one

    def __init__(self, options: Options, state: Arrays | None = None, checkpoints: Path | None = None) -> None:
        self.options = options
        self.state = dict(state or {})
        self.checkpoints = checkpoints  # a folder that belongs to this one fit, for resuming it

    @abstractmethod
    def fit(self, world: World, train: Array, validation: Array) -> None:
        """Learn from these messages, which may be small or unfinished; stop and calibrate on the validation ones."""

    @abstractmethod
    def refit(self, world: World, messages: Array) -> None:
        """After `fit`, take in everything that is known, with no messages held out."""

    @abstractmethod
    def predict(self, world: World, cases: Cases) -> Forecast: ...

    def part(self, name: str) -> Arrays:
        return part_of(self.state, name)

    def keep(self, name: str, arrays: Arrays) -> None:
        self.state |= nest(name, arrays)

    def checkpoint(self, name: str) -> Path | None:
        return self.checkpoints / f"{name}.safetensors" if self.checkpoints else None


def forecaster_class(name: str) -> type[Forecaster]:
    module, _, attribute = FORECASTERS[name].rpartition(".")
    return getattr(import_module(f"cassim.model.{module}"), attribute)
