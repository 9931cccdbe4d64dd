"""What a practitioner would try first: ridge regression and boosted trees on timing and history features."""

from functools import partial

import numpy as np
from scipy.special import expit

from cassim.model.data.arrays import Arrays
from cassim.model.data.cascades import Cases, Examples
from cassim.model.data.ragged import Array, blocks, end_to_end
from cassim.model.data.world import World
from cassim.model.features.case_features import history_features, timing_features
from cassim.model.features.columns import Features
from cassim.model.features.frontier import cut_frontiers
from cassim.model.forecasters.base import Estimate, Forecaster, rank_users
from cassim.model.forecasters.baselines.base import closest, latest
from cassim.model.forecasters.regressors import fit_ridge, fit_trees, predict_ridge, predict_trees
from cassim.model.options import RidgeOptions, TreeOptions

RANKED_CASES = 2000  # each gives the adopter trees a row per candidate
PENALTIES = np.logspace(0, 4, 9)
SIZE_TREES, ADOPTER_TREES = [50, 150, 400], 120


def case_features(state: Arrays, world: World, cases: Cases) -> Array:
    return timing_features(cases, world.task.horizon).beside(history_features(world, cases)).as_fitted(state, "size")


def candidate_features(state: Arrays, world: World, cases: Cases, budget: int) -> tuple[Array, Array, Array]:
    """Each candidate's case, user and features."""
    frontiers = cut_frontiers(world, cases, budget, describe=True)
    features = frontiers.features.beside(Features.of(observed=cases.observed[frontiers.case]))
    chosen = frontiers.is_candidate
    return frontiers.case[chosen], frontiers.user[chosen], features.as_fitted(state, "adopters")[chosen]


class Ridge(Forecaster):
    options: RidgeOptions
    predicts = ("size",)

    def learn(self, world: World, train: Examples, validation: Examples | None) -> None:
        features = case_features(self.state, world, train.cases)
        if validation:
            held_out = case_features(self.state, world, validation.cases)
            penalties = PENALTIES if self.options.l2 is None else np.array([self.options.l2])
            guesses = [predict_ridge(fit_ridge(features, train.growth, penalty=each), held_out) for each in penalties]
            self.state["penalty"] = penalties[[closest(guesses, validation)]]
        self.keep("ridge", fit_ridge(features, train.growth, penalty=self.state["penalty"][0]))

    def estimate(self, world: World, cases: Cases) -> Estimate:
        return Estimate(predict_ridge(self.part("ridge"), case_features(self.state, world, cases)))


class BoostedTrees(Forecaster):
    """One ensemble for the size, whose number of trees is chosen on validation, and one for who adopts."""

    options: TreeOptions

    def learn(self, world: World, train: Examples, validation: Examples | None) -> None:
        options, features = self.options, case_features(self.state, world, train.cases)
        boost = partial(fit_trees, lambda_l2=options.l2, feature_fraction_bynode=0.3, seed=options.seed)
        boost_size = partial(boost, learning_rate=options.learning_rate, num_leaves=options.leaves, min_data_in_leaf=10)
        counts = SIZE_TREES if validation else self.state["trees"].tolist()
        ensembles, best = [boost_size(features, train.growth, num_iterations=count) for count in counts], 0
        if validation:
            held_out = case_features(self.state, world, validation.cases)
            best = closest([predict_trees(ensemble, held_out) for ensemble in ensembles], validation)
        self.state["trees"] = np.array([counts[best]])
        self.keep("size", ensembles[best])

        cases, outcomes = latest(train, RANKED_CASES)
        case, user, evidence = candidate_features(self.state, world, cases, options.budget)
        boost = partial(boost, learning_rate=options.adopter_learning_rate, num_leaves=options.adopter_leaves)
        adopted = outcomes.adopted(case, user)
        trees = boost(evidence, adopted, classify=True, num_iterations=ADOPTER_TREES, min_data_in_leaf=100)
        self.keep("adopters", trees)

    def estimate(self, world: World, cases: Cases) -> Estimate:
        parts = []
        for rows in blocks(cases.n, RANKED_CASES):
            case, user, evidence = candidate_features(self.state, world, cases.take(rows), self.options.budget)
            parts.append((rows[case], user, expit(predict_trees(self.part("adopters"), evidence))))
        case, user, probability = end_to_end(parts)
        growth = predict_trees(self.part("size"), case_features(self.state, world, cases))
        return Estimate(growth, rank_users(case, user, probability, cases.n))
