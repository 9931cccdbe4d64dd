"""The forecaster that puts the growth and adopter models together."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from cassim.model.cascades import Cases, Examples, joined
from cassim.model.evidence.case_features import history_features, timing_features
from cassim.model.evidence.scan import CHUNK
from cassim.model.forecaster import Forecast, Forecaster, forecast_from_growth, rank_users
from cassim.model.network.blocks import side_by_side
from cassim.model.plus import adopters, chances
from cassim.model.plus.cuts import SIZEABLE, circumstances, distance_from_usual, latest_cuts, usual_cuts, wide_cuts
from cassim.model.plus.growth import fit_growth, predict_growth
from cassim.model.plus.network import Ranker
from cassim.model.progress import log
from cassim.model.ragged import Array, blocks
from cassim.model.world import World

GROWTH_CUTS, GROWTH_EXAMPLES = 5, 25_000
USUAL_FRONTIERS, WIDE_FRONTIERS = 6000, 2000


class CasSimPlus(Forecaster):
    """Growth has two experts: one for sizeable cascades at about the task's age, and one for any size at any age."""

    def fit(self, world: World, train: Array, validation: Array) -> None:
        self.fit_experts(world, np.union1d(train, validation))  # they validate on stretches of time themselves
        held_out = latest_cuts(world, validation, WIDE_FRONTIERS)
        self.fit_adopters(world, train, held_out)
        self.state["curves/network"] = self.state.pop("adopters/curve")
        cases, windows = held_out.cases, held_out.outcomes.window
        parts = adopters.describe(world, cases, windows, self.options)
        scored = self.score(world, cases, self.growth(world, cases, windows)[0], parts)
        adopted = held_out.outcomes.adopted(scored.case, scored.user)
        self.state["shift"] = np.array([chances.held_out_shift(self.part("chances"), scored, adopted)])

    def refit(self, world: World, messages: Array) -> None:
        self.fit_experts(world, messages)
        self.fit_adopters(world, messages, None)

    def predict(self, world: World, cases: Cases) -> Forecast:
        growth, spread = self.growth(world, cases)
        scored = self.score(world, cases, growth)
        probability = chances.chances(self.part("chances"), scored, self.state["shift"][0])
        return forecast_from_growth(
            world, cases, growth, spread, rank_users(scored.case, scored.user, probability, cases.n)
        )

    def fit_experts(self, world: World, messages: Array) -> None:
        log.info("Fitting the growth models.")
        options, random = self.options, np.random.default_rng(self.options.seed)
        if "cuts" in options.without:
            usual = wide = world.examples(world.scorable(messages))
        else:
            usual, wide = (
                cuts(world, messages, GROWTH_CUTS, GROWTH_EXAMPLES, random) for cuts in (usual_cuts, wide_cuts)
            )
        closeness = (
            np.exp(-(distance_from_usual(world.task, usual.cases) ** 2)) * np.minimum(usual.cases.observed / 5, 1) ** 3
        )
        for name, examples, weight in (("usual", usual, closeness), ("wide", wide, 1.0)):
            known = examples.outcomes.window / world.task.horizon
            features = self.growth_features(world, examples.cases, examples.outcomes.window)
            self.keep(
                name,
                fit_growth(features, examples.growth, weight * known, examples.cases.message, known == 1, options.seed),
            )

    def growth_features(self, world: World, cases: Cases, windows: Array) -> Array:
        timing, without = timing_features(cases, world.task.horizon), self.options.without
        if "content" in without:
            cases = cases._replace(early=cases.early._replace(text=np.zeros_like(cases.early.text)))
        columns = [timing[:, :2] if "timing" in without else timing, circumstances(world, cases, windows)]
        return np.column_stack(columns if "evidence" in without else [*columns, history_features(world, cases)])

    def growth(self, world: World, cases: Cases, windows: Array | None = None) -> tuple[Array, Array]:
        """log2 growth and its quantiles, handed over smoothly between the experts."""
        features = self.growth_features(
            world, cases, np.full(cases.n, world.task.horizon) if windows is None else windows
        )
        usual, wide = (predict_growth(self.part(name), features) for name in ("usual", "wide"))
        share = np.clip(1.5 - 1.5 * distance_from_usual(world.task, cases), 0, 1) * np.clip(
            (cases.observed - SIZEABLE) / 2, 0, 1
        )
        return share * usual[0] + (1 - share) * wide[0], share[:, None] * usual[1] + (1 - share[:, None]) * wide[1]

    def fit_adopters(self, world: World, messages: Array, held_out: Examples | None) -> None:
        log.info("Fitting the adopter models.")
        options, random = self.options, np.random.default_rng(self.options.seed)
        if "cuts" in options.without:
            examples = world.examples(world.scorable(messages))
        else:
            usual = usual_cuts(world, messages, 1 if len(messages) > 1000 else 2, USUAL_FRONTIERS, random)
            examples = joined(usual, wide_cuts(world, messages, 1, min(WIDE_FRONTIERS, usual.cases.n // 2), random))
        examples = examples.take(random.permutation(examples.cases.n))
        cases, windows = examples.cases, examples.outcomes.window
        parts = list(adopters.describe(world, cases, windows, options))
        self.keep(
            "adopters", adopters.fit_scorers(world, examples, parts, held_out, options, self.checkpoint("network"))
        )
        self.__dict__.pop("network", None)

        scored = self.score(world, cases, self.growth(world, cases, windows)[0], parts)
        recency = np.exp(np.argsort(np.argsort(cases.message)) / cases.n * (not world.task.retrospective))
        weight = recency * np.where(adopters.is_usual(world, cases), 1, 0.3)
        adopted = examples.outcomes.adopted(scored.case, scored.user)
        self.keep("chances", chances.fit_chances(scored, adopted, weight / weight.mean(), options.seed))

    @cached_property
    def network(self) -> Ranker:
        return adopters.build_network(self.part("adopters"), self.options)

    def score(
        self, world: World, cases: Cases, growth: Array, parts: Iterable[adopters.Described] | None = None
    ) -> chances.Scored:
        state, network = self.part("adopters"), self.network

        def summarise(part: adopters.Described) -> chances.Scored:
            return chances.summarise(part, adopters.log_shares(state, network, part))

        def describe_and_summarise(rows: Array) -> list[chances.Scored]:
            windows = np.full(len(rows), world.task.horizon)
            described = adopters.describe(world, cases.take(rows), windows, self.options)
            return [summarise(part._replace(rows=rows[part.rows])) for part in described]

        if parts:
            summaries = side_by_side(summarise, parts)
        else:
            summaries = [each for some in side_by_side(describe_and_summarise, blocks(cases.n, CHUNK)) for each in some]
        return chances.join(summaries, cases.observed * (np.exp2(growth) - 1))
