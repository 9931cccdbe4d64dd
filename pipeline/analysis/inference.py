"""How far per-user values lie from a null model's: effect sizes, bootstrap intervals and permutation p-values.

A NaN stands for a user without a value. Every test is one-sided: lower values mean more topic-specific.
"""

from typing import Any

import numpy as np

RESAMPLES = 2000
GROUPS = 500  # more users than this are resampled in random groups, at a cost that does not grow with them


def mean_of(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis, leaving out NaN."""
    return ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))


def ratio(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    return total / np.where(count > 0, count, np.nan)


def number(value: np.ndarray | float) -> float | None:
    return float(value) if np.isfinite(value) else None


def grouped_totals(
    observed: np.ndarray, null_total: np.ndarray, null_count: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(4, groups): the sum and count of the observed values, then those of the null's."""
    columns = np.stack([np.nan_to_num(observed), np.isfinite(observed), null_total, null_count])
    columns = columns[:, columns.any(axis=0)]
    group = rng.permutation(columns.shape[1]) % GROUPS
    return np.stack([np.bincount(group, column) for column in columns])


def difference(totals: np.ndarray) -> np.ndarray:
    observed, observed_count, null, null_count = totals
    return ratio(observed, observed_count) - ratio(null, null_count)


def effect(observed: np.ndarray, totals: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    """The observed mean less the null's, with its 95% bootstrap interval over users."""
    whole, groups = totals.sum(axis=1), totals.shape[1]
    size, standardised, interval = number(difference(whole)), None, None
    if size is not None:
        standardised = number(ratio(difference(whole), np.nanstd(observed).round(12)))
        resampled = difference(totals[:, rng.integers(groups, size=(RESAMPLES, groups))].sum(axis=2))
        interval = np.nanquantile(resampled, [0.025, 0.975]).tolist()
    *_, null, null_count = whole
    mean = number(ratio(null, null_count))
    return {"mean": mean, "effect": size, "standardised_effect": standardised, "interval": interval}


def share_as_low(observed: np.ndarray, drawn: np.ndarray) -> float | None:
    """The p-value. The observation counts as one of the draws, as do ties and draws without a value."""
    if np.isnan(observed):
        return None
    return float((1 + np.sum(~(drawn > observed + 1e-12))) / (1 + len(drawn)))


def swap_p_value(totals: np.ndarray, rng: np.random.Generator) -> float | None:
    """Against a single draw of a null: swap the observed and the drawn values of random users."""
    swapped = rng.integers(2, size=(totals.shape[1], RESAMPLES))
    whole, null_first = totals.sum(axis=1), np.roll(totals, 2, axis=0)
    return share_as_low(difference(whole), difference(whole[:, None] + (null_first - totals) @ swapped))


def adjusted_p_values(observed: np.ndarray, drawn: np.ndarray) -> list[float | None]:
    """Allow for testing several columns, by comparing each with the lowest standard score of every draw."""
    values = np.vstack([observed, drawn])
    centred = values - mean_of(values)
    scores = np.nan_to_num(ratio(centred, np.sqrt(mean_of(centred**2)).round(12)))
    lowest = scores[1:].min(axis=1)
    return [share_as_low(score, lowest) for score in np.where(np.isnan(observed), np.nan, scores[0])]
