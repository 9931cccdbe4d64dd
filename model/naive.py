"""The naive forecaster, and the base of every model that is trained for one observation age."""

import numpy as np

from cassim.model.cascades import Cases, Examples, pair_keys
from cassim.model.forecaster import LEVELS, Forecast, Forecaster, Ranking, forecast_from_growth, rank_users
from cassim.model.ragged import Array, row_of, spans
from cassim.model.world import World

AGES = np.concatenate([[0], np.geomspace(1e-5, 1, 51)])  # as shares of the horizon
CURVE_MESSAGES = 20_000
ACTIVE_USERS = 20_000


class Naive(Forecaster):
    """Every cascade grows by the same factor, and the most active users are next. Intervals have constant width.

    Subclasses replace either half through `learn` and `estimate`. They are asked as if each case had the age that
    they were trained for, and their answer is scaled by how much growth usually remains at the real age.
    """

    def learn(self, world: World, train: Examples, validation: Examples | None) -> None:
        """`validation` is None for the refit, which may go on from the current state."""

    def estimate(self, world: World, cases: Cases) -> tuple[Array | None, Ranking | None]:
        """log2 growth and the likeliest adopters; None for the half that the model does not forecast."""
        return None, None

    def fit(self, world: World, train: Array, validation: Array) -> None:
        held_out = world.examples(validation)
        self._fit(world, world.scorable(train), held_out)
        growth, _ = self._estimate(world, held_out.cases)
        self.state["residuals"] = np.quantile(held_out.growth - growth, LEVELS)

    def refit(self, world: World, messages: Array) -> None:
        self._fit(world, world.scorable(messages), None)

    def predict(self, world: World, cases: Cases) -> Forecast:
        growth, adopters = self._estimate(world, cases)
        usual = self._usual_growth(world, np.array([world.task.observe]))[0]
        remaining = self._usual_growth(world, cases.age)
        scale = (remaining + 1e-3) / (usual + 1e-3)
        growth = np.where(scale > 1, growth + remaining - usual, growth * scale)
        spread = growth[:, None] + np.sqrt(scale)[:, None] * self.state["residuals"]
        probability = 1 - (1 - adopters.probability) ** np.minimum(scale, 1)[adopters.case]
        return forecast_from_growth(world, cases, growth, spread, adopters._replace(probability=probability))

    def _fit(self, world: World, messages: Array, validation: Examples | None) -> None:
        cascades, examples = world.history.cascades, world.examples(messages)
        ages = np.unique(np.append(AGES * world.task.horizon, world.task.observe).astype(np.int64))
        latest, final = messages[-CURVE_MESSAGES:], examples.size[-CURVE_MESSAGES:]
        curve = [np.log2(final / cascades.sizes_at(latest, np.full(len(latest), age))).mean() for age in ages]
        adoptions = np.diff(world.history.user_ptr)
        active = np.argsort(-adoptions, kind="stable")[: min(ACTIVE_USERS, np.count_nonzero(adoptions))]
        rate = adoptions[active] / adoptions.sum() * examples.outcomes.new.mean()
        self.keep("naive", {"ages": ages, "growth": np.array(curve), "active": active, "rate": -np.expm1(-rate)})
        self.learn(world, examples, validation)

    def _usual_growth(self, world: World, ages: Array) -> Array:
        return np.interp(ages, self.state["naive/ages"], self.state["naive/growth"])

    def _estimate(self, world: World, cases: Cases) -> tuple[Array, Ranking]:
        growth, adopters = self.estimate(world, cases)
        if growth is None:
            growth = self._usual_growth(world, np.full(cases.n, world.task.observe))
        return growth, self._most_active(cases) if adopters is None else adopters

    def _most_active(self, cases: Cases) -> Ranking:
        active, rate, budget = self.state["naive/active"], self.state["naive/rate"], self.options.budget
        ptr, position = spans(np.zeros(cases.n, np.int64), np.minimum(budget + cases.observed, len(active)))
        case = row_of(ptr)
        new = ~np.isin(pair_keys(case, active[position]), pair_keys(row_of(cases.early.ptr), cases.early.user))
        return rank_users(case[new], active[position[new]], rate[position[new]], cases.n)
