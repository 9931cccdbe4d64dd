import numpy as np
import pytest

from cassim.model.forecasters import metrics
from cassim.model.forecasters.base import LEVELS, Forecast, rank_users


def test_size_scores_by_hand():
    size, low, high, truth = np.array([[20.0, 10, 12], [16, 4, 8], [32, 16, 16], [10, 40, 10]])
    scores = metrics.size_scores(size, low, high, truth)
    assert scores["msle"] == pytest.approx([1, 4, np.log2(1.2) ** 2])
    assert scores["mape"] == pytest.approx([1, 0.75, 0.2])
    assert scores["wroperc"].tolist() == [1, 1, 0]
    assert scores["coverage80"].tolist() == [0, 0, 1]
    assert scores["interval_score"] == pytest.approx([1 + 10 * np.log2(1.6), 2 + 10 * np.log2(2.5), 1])


def ranking_of(*counts):
    case = np.repeat(np.arange(len(counts)), counts)
    return rank_users(case, np.arange(len(case)), -np.arange(len(case), dtype=float), len(counts))


def test_ranking_scores_by_hand():
    hit = np.zeros(126, bool)
    hit[[0, 2, 5, 4 + 100]] = True  # ranks 1 and 3 of the first message; ranks 2 and 101 of the second
    scores = metrics.ranking_scores(ranking_of(4, 120, 2), hit, np.array([4, 200, 0]))
    assert scores["map100"] == pytest.approx([(1 + 2 / 3) / 4, 0.5 / 100, np.nan], nan_ok=True)
    assert scores["recall100"] == pytest.approx([0.5, 1 / 200, np.nan], nan_ok=True)
    assert scores["frontier_recall"] == pytest.approx([0.5, 2 / 200, np.nan], nan_ok=True)


def test_the_papers_set_scores_by_hand():
    hit = np.array([1, 0, 0, 1, 0, 1, 0, 0], bool)
    scores = metrics.set_scores(ranking_of(8), hit, np.array([10.0]), np.array([7]), np.array([12]))
    assert [scores[f"{name}_0"][0] for name in ("precision", "recall", "f1")] == pytest.approx(
        [8 / 10, 8 / 12, 16 / 22]
    )
    assert [scores[f"{name}_30"][0] for name in ("precision", "recall")] == pytest.approx([10 / 13, 10 / 12])


def test_calibration_error_by_hand():
    probability, happened = np.arange(1, 10) / 10, np.arange(9) >= 7
    assert metrics.calibration_error(probability, happened) == pytest.approx((2.8 + 0.2 + 0.1) / 2)


def test_paired_difference_brackets_the_mean_and_skips_undefined_pairs():
    second = np.random.default_rng(0).normal(0, 100, 401)
    first = second + np.append(np.tile([0.0, 2.0], 200), np.nan)
    assert metrics.paired_difference(first, second) == pytest.approx((1, 1 - 1.96 / 20, 1 + 1.96 / 20), abs=0.02)
    assert metrics.paired_difference(first[-1:], second[-1:]) is None
    assert metrics.paired_difference(first[1:2], second[1:2]) == pytest.approx((2, 2, 2))


def test_chance_of_a_size_reads_the_quantiles():
    forecast = Forecast(np.zeros(3), np.stack([100 * LEVELS + 0.5] * 2 + [np.full(len(LEVELS), 3.0)]), ranking_of(1))
    assert forecast.chance_of(81, np.array([1, 90, 3])) == pytest.approx([0.2, 1, 0])
