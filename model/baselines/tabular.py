"""What a practitioner would try first: ridge regression and boosted trees on timing and history features."""

import numpy as np
from scipy.special import expit

from cassim.model.arrays import Arrays
from cassim.model.baselines.base import Baseline, latest
from cassim.model.cascades import Cases, Examples
from cassim.model.evidence.case_features import history_features, timing_features
from cassim.model.evidence.frontier import cut_frontiers
from cassim.model.forecaster import Ranking, rank_users
from cassim.model.ragged import Array, blocks
from cassim.model.regressors import fit_ridge, fit_trees, predict_ridge, predict_trees
from cassim.model.world import World

RANKED_CASES = 2000  # each gives the adopter trees a row per candidate


def case_features(world: World, cases: Cases) -> Array:
    return np.hstack([timing_features(cases, world.task.horizon), history_features(world, cases)])


def candidate_features(world: World, cases: Cases, budget: int) -> tuple[Array, Array, Array]:
    """Each candidate's case, user and features."""
    frontiers = cut_frontiers(world, cases, budget, describe=True)
    case, user, evidence = (v[frontiers.is_candidate] for v in (frontiers.case, frontiers.user, frontiers.evidence))
    return case, user, np.hstack([evidence, cases.observed[case, None].astype(np.float32)])


class Ridge(Baseline):
    """The penalty is chosen on validation."""

    predicts = ("size",)

    def learn(self, world: World, train: Examples, validation: Examples | None) -> None:
        features = case_features(world, train.cases)
        if validation:
            held_out, penalties = case_features(world, validation.cases), self.scaled("l2", 1) * np.logspace(0, 4, 9)
            guesses = [predict_ridge(fit_ridge(features, train.growth, penalty=each), held_out) for each in penalties]
            self.state["penalty"] = penalties[[((guesses - validation.growth) ** 2).mean(1).argmin()]]
        self.keep("ridge", fit_ridge(features, train.growth, penalty=self.state["penalty"][0]))

    def estimate(self, world: World, cases: Cases) -> tuple[Array, None]:
        return predict_ridge(self.part("ridge"), case_features(world, cases)), None


class BoostedTrees(Baseline):
    """One ensemble for the size, whose number of trees is chosen on validation, and one for each candidate's chance."""

    def boost(
        self, features: Array, target: Array, trees: int, rate: float, leaves: int, classify: bool = False
    ) -> Arrays:
        return fit_trees(
            features,
            target,
            classify=classify,
            max_iter=trees,
            learning_rate=self.scaled("learning_rate", rate),
            max_leaf_nodes=self.width(leaves),
            l2_regularization=self.scaled("l2", 10.0),
            min_samples_leaf=100 if classify else 10,
            max_features=0.3,
            random_state=self.options.seed,
        )

    def learn(self, world: World, train: Examples, validation: Examples | None) -> None:
        features = case_features(world, train.cases)
        counts = [50, 150, 400] if validation else self.state["trees"].tolist()
        ensembles, best = [self.boost(features, train.growth, count, 0.03, 8) for count in counts], 0
        if validation:
            held_out = case_features(world, validation.cases)
            best = int(np.argmin([((predict_trees(e, held_out) - validation.growth) ** 2).mean() for e in ensembles]))
        self.state["trees"] = np.array([counts[best]])
        self.keep("size", ensembles[best])

        cases, outcomes = latest(train, RANKED_CASES)
        case, user, evidence = candidate_features(world, cases, self.options.budget)
        self.keep("adopters", self.boost(evidence, outcomes.adopted(case, user), 120, 0.06, 24, classify=True))

    def estimate(self, world: World, cases: Cases) -> tuple[Array, Ranking]:
        parts = []
        for rows in blocks(cases.n, RANKED_CASES):
            case, user, evidence = candidate_features(world, cases.take(rows), self.options.budget)
            parts.append((rows[case], user, expit(predict_trees(self.part("adopters"), evidence))))
        case, user, probability = (np.concatenate(column) for column in zip(*parts, strict=True))
        growth = predict_trees(self.part("size"), case_features(world, cases))
        return growth, rank_users(case, user, probability, cases.n)
