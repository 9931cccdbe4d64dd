import lightgbm
import numpy as np
import pytest

from cassim.model.forecasters.regressors import filled, fit_ridge, fit_trees, predict_ridge, predict_trees

random = np.random.default_rng(0)
FEATURES = random.normal(size=(500, 5)).astype(np.float32)
TARGET = FEATURES[:, 0] * FEATURES[:, 1] + FEATURES[:, 2]
FEATURES[::7, 2] = np.nan
SETTINGS = {"num_iterations": 20, "max_depth": 4, "feature_fraction_bynode": 0.5, "seed": 3, "verbosity": -1}


@pytest.mark.parametrize(("objective", "target"), [("regression", TARGET + 5), ("binary", TARGET > 1)])
def test_boosted_trees_predict_what_lightgbm_does(objective, target):
    weight = np.linspace(0.5, 1.5, len(target))
    data = lightgbm.Dataset(filled(FEATURES), target, weight=weight)
    expected = lightgbm.train(SETTINGS | {"objective": objective}, data).predict(filled(FEATURES), raw_score=True)
    trees = fit_trees(FEATURES, target, weight, classify=objective == "binary", **SETTINGS)
    assert predict_trees(trees, FEATURES) == pytest.approx(expected)


def test_trees_are_the_same_on_any_number_of_threads():
    one, two = (fit_trees(FEATURES, TARGET, num_threads=threads, **SETTINGS) for threads in (1, 2))
    assert all(np.array_equal(one[name], two[name]) for name in one)


@pytest.mark.parametrize("features", [np.ones((500, 2)), FEATURES[:1], FEATURES[:3]])
def test_trees_with_nothing_to_split_give_the_mean(features):
    target = TARGET[: len(features)]
    assert predict_trees(fit_trees(features, target, **SETTINGS), features) == pytest.approx(target.mean(), rel=1e-5)


def test_classifier_of_one_class_gives_a_smoothed_rate():
    trees = fit_trees(FEATURES, np.zeros(500, bool), classify=True)
    assert predict_trees(trees, FEATURES[:2]) == pytest.approx(np.log(0.5 / 500.5))


def test_ridge_recovers_a_line_and_takes_missing_values_as_the_mean():
    features = np.array([[0, 7], [1, 7], [2, 7], [np.nan, 7]], np.float32)
    ridge = fit_ridge(features, np.array([1.0, 3, 5, 3]), penalty=1e-9)
    assert predict_ridge(ridge, np.array([[3, 100], [np.nan, 7]], np.float32)) == pytest.approx([7, 3])
