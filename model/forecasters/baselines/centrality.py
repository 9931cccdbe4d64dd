"""The six centralities that CoupledGNN starts from."""

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array

from cassim.model.data.cascades import pair_keys
from cassim.model.data.ragged import Array, row_of
from cassim.model.forecasters.baselines.global_graph import undirected
from cassim.model.forecasters.regressors import fit_scaler, standardise

CENTRALITIES = 6
ROUNDS, WEDGES = 30, 32  # power iterations, and pairs of neighbours sampled per user


def centralities(follows: csr_array) -> Array:
    """[users, CENTRALITIES], as standardised logs."""
    users, linked = follows.shape[0], undirected(follows)
    if not linked.nnz:
        return np.zeros((users, CENTRALITIES))
    spectral = [leading_vector(follows, follows.T), leading_vector(follows.T, follows)]
    shares = [pagerank(follows), *spectral, leading_vector(linked + eye_array(users))]
    columns = np.log1p(np.stack([coreness(linked), clustering(linked), *(users * share for share in shares)], 1))
    return standardise(fit_scaler(columns), columns)


def leading_vector(*factors: csr_array) -> Array:
    """Of the product of the factors, summing to 1."""
    vector = np.ones(factors[0].shape[0])
    for factor in factors[::-1] * ROUNDS:
        vector = factor @ vector
        vector /= vector.sum()
    return vector


def pagerank(follows: csr_array) -> Array:
    users = follows.shape[0]
    walk, rank = (diags_array(1 / np.maximum(follows.sum(1), 1)) @ follows).T, np.full(users, 1 / users)
    for _ in range(ROUNDS):
        rank = 0.85 * (walk @ rank)  # the usual damping
        rank += (1 - rank.sum()) / users
    return rank


def coreness(linked: csr_array) -> Array:
    degree, core, level = np.diff(linked.indptr).astype(np.int64), np.full(linked.shape[0], -1), 0
    while (core < 0).any():
        level = max(level, degree[core < 0].min())
        peeled = np.flatnonzero((core < 0) & (degree <= level))
        core[peeled] = level
        degree -= np.bincount(linked[peeled].indices, minlength=len(core))
    return core


def clustering(linked: csr_array) -> Array:
    """Estimated from a sample of each user's pairs of neighbours, so that hubs cost no more than others."""
    degree, random = np.diff(linked.indptr), np.random.default_rng(0)
    user = np.flatnonzero(degree > 1)
    count, start = degree[user, None], linked.indptr[user, None]
    first = random.integers(count, size=(len(user), WEDGES))
    second = (first + random.integers(1, count, first.shape)) % count
    pairs = pair_keys(linked.indices[start + first], linked.indices[start + second])
    closed = np.isin(pairs, pair_keys(row_of(linked.indptr), linked.indices))
    return np.bincount(user, closed.mean(1), len(degree))
