"""Users' topic preferences and interests (the paper's section 4.2.2)."""

from typing import Any

import numpy as np
import polars as pl

from cassim.pipeline.analysis.activity import Activity

PREFERENCES = pl.Schema(
    {
        "user_id": pl.String(),
        "topic": pl.Int32(),
        "shares": pl.Int64(),
        "preference": pl.Float64(),
        "interested": pl.Boolean(),
    }
)
INTEREST = 2  # times the uniform preference


def interested(counts: np.ndarray) -> np.ndarray:
    return counts * counts.shape[1] > INTEREST * counts.sum(axis=1, keepdims=True)


def topic_preferences(activity: Activity, min_shares: int) -> pl.DataFrame:
    """One row for each user with more than `min_shares` shares and each topic that they shared."""
    sharers = activity.sharers(min_shares)
    counts = activity.share_counts[sharers]
    preference = counts / counts.sum(axis=1, keepdims=True)
    return activity.by_topic(PREFERENCES, sharers, counts, counts, preference, interested(counts))


def summarise_interests(activity: Activity, min_shares: int) -> dict[str, Any]:
    interests = interested(activity.share_counts[activity.sharers(min_shares)]).sum(axis=1)
    return {
        "threshold": INTEREST / len(activity.topic_ids),
        "mean": float(interests.mean()) if len(interests) else None,
        "at_least_two": float((interests >= 2).mean()) if len(interests) else None,
        "users_by_count": np.bincount(interests).tolist(),
    }


def compare_preferences(first: Activity, second: Activity, min_shares: int) -> dict[str, Any]:
    """The mean cosine of a user's first preferences with their own second ones, and with other users'."""
    both = np.intersect1d(first.sharers(min_shares), second.sharers(min_shares))
    same = others = None
    if len(both) > 1:
        counts = first.share_counts[both], second.share_counts[both]
        before, after = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in counts)
        same = float((before * after).sum() / len(both))
        others = float((before.sum(axis=0) @ after.sum(axis=0) / len(both) - same) / (len(both) - 1))
    return {"users_in_both": len(both), "same_user_cosine": same, "other_user_cosine": others}
