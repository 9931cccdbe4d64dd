"""The naive forecaster, and the base of every model that is trained for one observation age."""

import numpy as np

from cassim.model.arrays import Arrays
from cassim.model.cascades import Cases, Examples, pair_keys
from cassim.model.forecaster import LEVELS, Forecast, Forecaster, Ranking, forecast_from_growth, rank_users
from cassim.model.ragged import Array, row_of, spans
from cassim.model.world import World

AGES = np.concatenate([[0], np.geomspace(1e-5, 1, 51)])  # as shares of the horizon
SIZES = (1, 2, 3, 5, 10, 20, 50)  # where classes of observed size begin; all scored sizes make one class
CURVE_MESSAGES = 20_000
FEWEST_IN_CLASS = 10  # a class with fewer messages at some age takes the growth of the next smaller one
ACTIVE_USERS = 20_000


def growth_curves(world: World, messages: Array) -> Arrays:
    """The mean log2 growth that remains at each age, by the size at that age and never by a later one."""
    task, cascades, finished = world.task, world.history.cascades, world.finished(messages)
    ages = np.unique(np.append(AGES * task.horizon, task.observe).astype(np.int64))
    sizes = np.array([size for size in SIZES if size < task.min_observed] + [task.min_observed])
    final = cascades.sizes_at(finished, np.full(len(finished), task.horizon))
    curves = np.empty((len(sizes), len(ages)))
    for step, age in enumerate(ages):
        observed = cascades.sizes_at(finished, np.full(len(finished), age))
        size_class = np.searchsorted(sizes, observed, side="right") - 1
        growth = np.log2(np.maximum(final, 1) / np.maximum(observed, 1))  # a hidden message has no adopters
        mean = growth[observed > 0].mean()
        for each in range(len(sizes)):
            latest = growth[size_class == each][-CURVE_MESSAGES:]
            curves[each, step] = mean = latest.mean() if len(latest) >= FEWEST_IN_CLASS else mean
    return {"ages": ages, "sizes": sizes, "growth": curves}


class Naive(Forecaster):
    """Every cascade grows by the same factor, and the most active users are next. Intervals have constant width.

    Subclasses replace either half through `learn` and `estimate`. They are asked as if each case had the age that
    they were trained for, and their answer is scaled by how much growth usually remains at the real age and size.
    """

    def learn(self, world: World, train: Examples, validation: Examples | None) -> None:
        """`validation` is None for the refit, which may go on from the current state."""

    def estimate(self, world: World, cases: Cases) -> tuple[Array | None, Ranking | None]:
        """log2 growth and the likeliest adopters; None for the half that the model does not forecast."""
        return None, None

    def fit(self, world: World, train: Array, validation: Array) -> None:
        held_out = world.examples(world.scorable(validation))
        self._fit(world, train, held_out)
        growth, _ = self._estimate(world, held_out.cases)
        self.state["residuals"] = np.quantile(held_out.growth - growth, LEVELS)

    def refit(self, world: World, messages: Array) -> None:
        self._fit(world, messages, None)

    def predict(self, world: World, cases: Cases) -> Forecast:
        growth, adopters = self._estimate(world, cases)
        usual, remaining = self._usual_growth(world), self._remaining_growth(cases.age, cases.observed)
        scale = (remaining + 1e-3) / (usual + 1e-3)
        growth = np.where(scale > 1, growth + remaining - usual, growth * scale)
        spread = growth[:, None] + np.sqrt(scale)[:, None] * self.state["residuals"]
        probability = 1 - (1 - adopters.probability) ** np.minimum(scale, 1)[adopters.case]
        return forecast_from_growth(world, cases, growth, spread, adopters._replace(probability=probability))

    def _fit(self, world: World, messages: Array, validation: Examples | None) -> None:
        examples = world.examples(world.scorable(messages))
        adoptions = np.diff(world.history.user_ptr)
        active = np.argsort(-adoptions, kind="stable")[: min(ACTIVE_USERS, np.count_nonzero(adoptions))]
        rate = adoptions[active] / adoptions.sum() * examples.outcomes.new.mean()
        self.keep("naive", growth_curves(world, messages) | {"active": active, "rate": -np.expm1(-rate)})
        self.learn(world, examples, validation)

    def _usual_growth(self, world: World) -> float:
        """Of a scored message, from the age at which it is forecast."""
        return np.interp(world.task.observe, self.state["naive/ages"], self.state["naive/growth"][-1])

    def _remaining_growth(self, ages: Array, observed: Array) -> Array:
        by_class = np.array([np.interp(ages, self.state["naive/ages"], curve) for curve in self.state["naive/growth"]])
        size_class = np.searchsorted(self.state["naive/sizes"], observed, side="right") - 1
        return by_class[size_class, np.arange(len(ages))]

    def _estimate(self, world: World, cases: Cases) -> tuple[Array, Ranking]:
        growth, adopters = self.estimate(world, cases)
        if growth is None:
            growth = np.full(cases.n, self._usual_growth(world))
        return growth, self._most_active(cases) if adopters is None else adopters

    def _most_active(self, cases: Cases) -> Ranking:
        active, rate, budget = self.state["naive/active"], self.state["naive/rate"], self.options.budget
        ptr, position = spans(np.zeros(cases.n, np.int64), np.minimum(budget + cases.observed, len(active)))
        case = row_of(ptr)
        new = ~np.isin(pair_keys(case, active[position]), pair_keys(row_of(cases.early.ptr), cases.early.user))
        return rank_users(case[new], active[position[new]], rate[position[new]], cases.n)
