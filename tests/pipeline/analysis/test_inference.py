import numpy as np
import pytest
from scipy import stats

from cassim.pipeline.analysis import inference
from cassim.pipeline.analysis.verdict import verdict


def test_p_value_counts_the_observation_ties_and_empty_draws():
    assert inference.share_as_low(np.float64(0.3), np.array([0.1, 0.3, np.nan, 0.4, 0.5, 0.6, 0.7])) == 4 / 8


def test_adjustment_counts_a_low_draw_in_any_column():
    values = np.array([[0.0, 1], [1, 0], [2, 2], [3, 3]])
    assert inference.adjusted_p_values(values[0], values[1:]) == [2 / 4, 2 / 4]
    assert inference.adjusted_p_values(values[0, :1], values[1:, :1]) == [1 / 4]


@pytest.mark.parametrize("users", [200, 20_000])
def test_interval_and_swap_test_agree_with_the_t_test(users):
    rng = np.random.default_rng(0)
    observed, null = rng.normal(0.5, 0.1, users), rng.normal(0.5, 0.1, users)
    totals = inference.grouped_totals(observed, null, np.ones(users), rng)
    found, expected = inference.effect(observed, totals, rng), stats.ttest_rel(observed, null).confidence_interval()
    assert found["effect"] == pytest.approx((observed - null).mean())
    assert found["interval"] == pytest.approx(expected, abs=0.08 * (expected.high - expected.low))
    p_value = stats.ttest_rel(observed, null, alternative="less").pvalue
    assert inference.swap_p_value(totals, rng) == pytest.approx(p_value, abs=0.04)


def row(measure, p_value, users=100):
    null = {"mean": 0.4, "effect": -0.1, "adjusted_p_value": p_value}
    return {"measure": measure, "k": 2, "users": users, "observed": 0.3, "exposure_null": null}


@pytest.mark.parametrize(
    ("rows", "movable", "permutations", "finding", "words"),
    [
        ([row("SP", 0.01), row("IP", 0.01)], 99, 99, "shown", "shows topic-specific susceptibility and influence:"),
        ([row("SP", 0.5), row("IP", 0.01)], 99, 99, "shown", "influence, but not susceptibility: IP@2 is 0.300"),
        ([row("SP", 0.01), row("IP", 0.01, 5)], 99, 99, "shown", "too little data to tell for influence"),
        ([row("SP", 0.04), row("IP", 0.5)], 99, 99, "not_shown", "does not show topic-specific susceptibility or"),
        ([row("SP", 0.01, 29)], 99, 99, "too_little_data", "fewer than 30 users"),
        ([row("SP", 1.0)], 0, 99, "too_little_data", "authors who post on several topics"),
        ([row("SP", 0.1)], 99, 9, "too_little_data", "at least 39 permutations"),
    ],
)
def test_verdict(rows, movable, permutations, finding, words):
    answer = verdict(rows, movable, permutations)
    assert answer["finding"] == finding and words in answer["verdict"]
