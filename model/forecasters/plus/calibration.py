"""Calibration: probabilities from a logistic model of a candidate's share and of their case's prospects."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from cassim.model.data.arrays import Arrays
from cassim.model.data.ragged import Array, end_to_end, highest
from cassim.model.features.columns import Features
from cassim.model.forecasters.metrics import TOP
from cassim.model.forecasters.plus.adopters import ABOUT_CASE, Described
from cassim.model.forecasters.regressors import fit_scaler, smoothed_log_odds, standardise

# Overall activity, co-adoption by message and by user, and the case itself.
PROSPECTS = ["log_activity_long", "log_cosine", "log_pair_rate", *(f"case_{name}" for name in ABOUT_CASE)]
PENALTY = 500.0  # strong, because a case's prospects are one observation however many candidates it has
FREE = 30.0  # the share and the size forecast are scaled up by this, and so escape the penalty
MIN_SLOPE = 1e-3  # calibrating must not reorder
FIT_ROWS = 150_000  # bounds the fit's time
PRIOR_ADOPTERS, PRIOR_CASES = 10, 60  # shrink the shift where few adopters or cases are held out


class Scored(NamedTuple):
    case: Array  # [candidates]
    user: Array
    log_share: Array
    prospects: Features  # one row for each case


def summarise(part: Described, log_share: Array) -> tuple[Array, ...]:
    """A case's prospects are the evidence about its likeliest candidates, and how much they stand out."""
    case, share, cases = part.case[part.is_candidate], np.exp(log_share), len(part.rows)
    ptr = np.searchsorted(case, np.arange(cases + 1))
    mean = csr_array((share.astype(np.float32), np.flatnonzero(part.is_candidate), ptr), (cases, len(part.case)))
    evidence = mean @ part.features.pick(PROSPECTS).values
    entropy = -np.bincount(case, share * log_share, cases)
    return part.rows[case], part.user[part.is_candidate], log_share, evidence, entropy


def join(summaries: list[tuple[Array, ...]], observed: Array, growth: Array) -> Scored:
    """Batches in case order as one, with the size model's forecast among the prospects."""
    case, user, log_share, evidence, entropy = end_to_end(summaries)
    expected_new = observed * (np.exp2(growth) - 1)
    prospects = np.column_stack([evidence, entropy, np.log(0.1 + expected_new)])
    return Scored(case, user, log_share, Features([*PROSPECTS, "entropy", "expected_new"], prospects))


def fit_calibration(scored: Scored, adopted: Array, weight: Array, seed: int) -> Arrays:
    """On the top of each ranking, which is what gets used. `weight` is per case."""
    from sklearn.linear_model import LogisticRegression

    model: Arrays = {}
    prospects = scored.prospects.as_fitted(model, "prospects")
    model |= fit_scaler(prospects)
    rows = np.random.default_rng(seed).permutation(highest(scored.case, scored.log_share, TOP))[:FIT_ROWS]
    case, adopted = scored.case[rows], adopted[rows]
    freedom = np.array([FREE if name == "expected_new" else 1 for name in scored.prospects.names])
    if len(np.unique(adopted)) < 2:
        return model | {"weights": np.zeros(len(freedom)), "line": np.array([smoothed_log_odds(adopted), MIN_SLOPE])}
    columns = np.column_stack([(standardise(model, prospects) * freedom)[case], FREE * scored.log_share[rows]])
    logistic = LogisticRegression(C=1 / PENALTY, solver="newton-cholesky").fit(columns, adopted, weight[case])
    *weights, slope = logistic.coef_[0]
    line = np.array([logistic.intercept_[0], max(FREE * slope, MIN_SLOPE)])
    return model | {"weights": weights * freedom, "line": line}


def probabilities(model: Arrays, scored: Scored, shift: float) -> Array:
    intercept, slope = model["line"]
    of_case = standardise(model, scored.prospects.as_fitted(model, "prospects")) @ model["weights"]
    return expit(of_case[scored.case] + intercept + shift + slope * scored.log_share)


def held_out_shift(model: Arrays, scored: Scored, adopted: Array) -> float:
    """The log-odds by which probabilities fitted on training examples are off on later ones."""
    top, cases = highest(scored.case, scored.log_share, TOP), len(scored.prospects.values)
    actual, expected = adopted[top].sum(), probabilities(model, scored, 0)[top].sum()
    ratio = (actual + PRIOR_ADOPTERS) / (expected + PRIOR_ADOPTERS)
    trust = cases / (cases + PRIOR_CASES)
    return float(trust * np.log(ratio))
