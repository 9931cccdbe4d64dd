import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from cassim.model.regressors import filled, fit_ridge, fit_trees, predict_ridge, predict_trees

random = np.random.default_rng(0)
FEATURES = random.normal(size=(500, 5)).astype(np.float32)
TARGET = FEATURES[:, 0] * FEATURES[:, 1] + FEATURES[:, 2]
FEATURES[::7, 2] = np.nan
SETTINGS = {"max_iter": 20, "max_depth": 4, "random_state": 0}


def test_boosted_trees_predict_what_scikit_learn_does():
    expected = HistGradientBoostingRegressor(**SETTINGS).fit(filled(FEATURES), TARGET).predict(filled(FEATURES))
    assert predict_trees(fit_trees(FEATURES, TARGET, **SETTINGS), FEATURES) == pytest.approx(expected)


def test_boosted_classifier_gives_scikit_learns_log_odds():
    model = HistGradientBoostingClassifier(**SETTINGS).fit(filled(FEATURES), TARGET > 0)
    trees = fit_trees(FEATURES, TARGET > 0, classify=True, **SETTINGS)
    assert predict_trees(trees, FEATURES) == pytest.approx(model.decision_function(filled(FEATURES)))


def test_classifier_of_one_class_gives_a_smoothed_rate():
    trees = fit_trees(FEATURES, np.zeros(500, bool), classify=True)
    assert predict_trees(trees, FEATURES[:2]) == pytest.approx(np.log(0.5 / 500.5))


def test_ridge_recovers_a_line_and_takes_missing_values_as_the_mean():
    features = np.array([[0, 7], [1, 7], [2, 7], [np.nan, 7]], np.float32)
    ridge = fit_ridge(features, np.array([1.0, 3, 5, 3]), penalty=1e-9)
    assert predict_ridge(ridge, np.array([[3, 100], [np.nan, 7]], np.float32)) == pytest.approx([7, 3])
