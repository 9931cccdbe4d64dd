"""From ranks to calibrated probabilities: a logistic model of a candidate's share and of their case's prospects."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from cassim.model.arrays import Arrays
from cassim.model.metrics import TOP
from cassim.model.plus.adopters import PROSPECT_COLUMNS, Described
from cassim.model.ragged import Array
from cassim.model.regressors import fit_scaler, standardise

FREE = 30.0  # columns that are scaled up by this escape the penalty
PENALTY = 500.0
FIT_ROWS = 150_000


class Scored(NamedTuple):
    case: Array  # [candidates]
    user: Array
    log_share: Array
    prospects: Array  # [cases, features]


def summarise(part: Described, log_share: Array) -> Scored:
    """A case's prospects are the evidence about its likeliest candidates, and how much they stand out."""
    case, share = part.case[part.is_candidate], np.exp(log_share)
    ptr = np.searchsorted(case, np.arange(len(part.rows) + 1))
    mean = csr_array(
        (share.astype(np.float32), np.flatnonzero(part.is_candidate), ptr), (len(part.rows), len(part.case))
    )
    entropy = -np.bincount(case, share * log_share, len(part.rows))
    prospects = np.column_stack([mean @ part.features[:, PROSPECT_COLUMNS], entropy])
    return Scored(part.rows[case], part.user[part.is_candidate], log_share, prospects)


def join(parts: list[Scored], expected_new: Array) -> Scored:
    """Batches in case order as one, with the size model's forecast as the last prospect."""
    scored = Scored(*(np.concatenate(column) for column in zip(*parts, strict=True)))
    return scored._replace(prospects=np.column_stack([scored.prospects, np.log(0.1 + expected_new)]))


def in_top(scored: Scored) -> Array:
    order = np.lexsort((-scored.log_share, scored.case))
    return order[np.arange(len(order)) - np.searchsorted(scored.case, scored.case) < TOP]


def fit_chances(scored: Scored, adopted: Array, weight: Array, seed: int) -> Arrays:
    """`weight` is per case."""
    from sklearn.linear_model import LogisticRegression

    scaler = fit_scaler(scored.prospects)
    rows = np.random.default_rng(seed).permutation(in_top(scored))[:FIT_ROWS]
    if len(np.unique(adopted[rows])) < 2:
        rate = (adopted[rows].sum() + 0.5) / (len(rows) - adopted[rows].sum() + 0.5)
        return scaler | {"weights": np.zeros(scored.prospects.shape[1]), "line": np.array([np.log(rate), 1e-3])}
    freedom = np.append(np.ones(scored.prospects.shape[1] - 1), FREE)
    columns = np.column_stack(
        [(standardise(scaler, scored.prospects) * freedom)[scored.case[rows]], FREE * scored.log_share[rows]]
    )
    model = LogisticRegression(C=1 / PENALTY, solver="newton-cholesky").fit(
        columns, adopted[rows], weight[scored.case[rows]]
    )
    slope = max(FREE * model.coef_[0, -1], 1e-3)  # calibrating must not reorder
    return scaler | {"weights": model.coef_[0, :-1] * freedom, "line": np.array([model.intercept_[0], slope])}


def chances(model: Arrays, scored: Scored, shift: float) -> Array:
    intercept, slope = model["line"]
    return expit(
        (standardise(model, scored.prospects) @ model["weights"])[scored.case]
        + intercept
        + shift
        + slope * scored.log_share
    )


def held_out_shift(model: Arrays, scored: Scored, adopted: Array) -> float:
    """The log-odds by which chances fitted on training examples are off on later ones, shrunk where those are few."""
    rows = in_top(scored)
    trust = len(scored.prospects) / (len(scored.prospects) + 60)
    return float(trust * np.log((adopted[rows].sum() + 10) / (chances(model, scored, 0)[rows].sum() + 10)))
