"""scikit-learn's trees and ridge regression as plain arrays: no pickle to store, and no scikit-learn to load."""

from typing import Any

import numpy as np
from numba import njit

from cassim.model.arrays import Arrays
from cassim.model.parallel import in_parallel
from cassim.model.ragged import Array, blocks, to_ptr

MISSING = -1e9  # trees take a missing value as the lowest
LIMIT = 4.0  # standardised values are clipped here, so that a linear model does not extrapolate wildly


def fit_trees(
    features: Array, target: Array, weight: Array | None = None, classify: bool = False, **settings: Any
) -> Arrays:
    """Gradient-boosted trees. For `classify`, they predict the log-odds."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    if classify and len(np.unique(target)) < 2:
        return export([], np.log((target.sum() + 0.5) / (len(target) - target.sum() + 0.5)))
    kind = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
    model = kind(**{"early_stopping": False, "random_state": 0, "max_depth": 6} | settings)
    model.fit(filled(features), target, weight)
    # scikit-learn has no public way to these trees; a test checks that they still predict what it does.
    nodes = (predictors[0].nodes for predictors in model._predictors)
    trees = [
        (n["is_leaf"] > 0, n["feature_idx"], n["num_threshold"], n["left"], n["right"], n["value"], n["depth"].max())
        for n in nodes
    ]
    return export(trees, model._baseline_prediction.item())


def export(trees: list[tuple], constant: float) -> Arrays:
    """One node table for all trees, the first of which is the constant. A leaf is its own child."""
    zero = np.zeros(1, int)
    trees = [(np.ones(1, bool), zero, zero, zero, zero, np.array([constant]), 0), *trees]
    ptr = to_ptr(np.array([len(tree[0]) for tree in trees]))
    is_leaf, feature, threshold, left, right, value = (np.concatenate([tree[i] for tree in trees]) for i in range(6))
    children = np.stack([left, right], 1) + np.repeat(ptr[:-1], np.diff(ptr))[:, None]
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    return {
        "root": ptr[:-1].astype(np.uint32),
        "depth": np.array([tree[6] for tree in trees], np.int32),
        "feature": np.where(is_leaf, 0, feature).astype(np.uint32),
        "threshold": threshold.astype(np.float64),
        "children": children.astype(np.uint32),
        "value": value.astype(np.float64),
    }


def filled(features: Array) -> Array:
    return np.ascontiguousarray(np.where(np.isnan(features), MISSING, features), np.float32)


def predict_trees(trees: Arrays, features: Array) -> Array:
    columns = [trees[name] for name in ("root", "depth", "feature", "threshold", "children", "value")]
    parts = in_parallel(lambda rows: walk(filled(features[rows]), *columns), blocks(len(features), 4096))
    return np.concatenate([np.empty(0), *parts])


@njit(cache=True, nogil=True)
def walk(
    features: Array, root: Array, depth: Array, feature: Array, threshold: Array, children: Array, value: Array
) -> Array:
    """Rows descend side by side and without branching, which lets the processor overlap them."""
    total = np.zeros(len(features))
    node = np.empty(64, np.uint32)
    for start in range(0, len(features), len(node)):
        rows, sums = features[start : start + len(node)], total[start : start + len(node)]
        for tree in range(len(root)):
            node[:] = root[tree]
            for _ in range(depth[tree]):
                for i in range(len(rows)):
                    node[i] = children[node[i], np.uint8(rows[i, feature[node[i]]] > threshold[node[i]])]
            for i in range(len(rows)):
                sums[i] += value[node[i]]
    return total


def fit_scaler(features: Array) -> Arrays:
    known = ~np.isnan(features)
    count = np.maximum(known.sum(0), 1)
    mean = (features.sum(0, np.float64, where=known) / count).astype(np.float32)
    spread = np.sqrt(np.square(features - mean).sum(0, np.float64, where=known) / count)
    return {
        "mean": mean,
        "scale": np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-5).astype(np.float32),
    }


def standardise(scaler: Arrays, features: Array) -> Array:
    """A missing value becomes the mean, and a column that never varied becomes 0."""
    standard = (features - scaler["mean"]) * scaler["scale"]
    standard[np.isnan(standard)] = 0
    return standard.clip(-LIMIT, LIMIT, out=standard)


def fit_ridge(features: Array, target: Array, weight: Array | None = None, penalty: float = 1.0) -> Arrays:
    from sklearn.linear_model import Ridge

    scaler = fit_scaler(features)
    model = Ridge(penalty).fit(standardise(scaler, features).astype(np.float64), target, weight)
    return scaler | {"weights": model.coef_, "intercept": np.array([model.intercept_])}


def predict_ridge(ridge: Arrays, features: Array) -> Array:
    return standardise(ridge, features) @ ridge["weights"] + ridge["intercept"]
