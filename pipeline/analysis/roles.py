"""Each user's influence and susceptibility by topic, as adoptions per exposure."""

import numpy as np
import polars as pl

from cassim.model.data.graph import Adjacency
from cassim.pipeline.analysis.activity import Activity
from cassim.pipeline.analysis.exposures import Links, count_exposures

USER_ROLES = pl.Schema(
    {
        "user_id": pl.String(),
        "topic": pl.Int32(),
        "influence": pl.Float64(),
        "susceptibility": pl.Float64(),
        "exposures_given": pl.Int64(),
        "adoptions_won": pl.Int64(),
        "exposures_received": pl.Int64(),
        "adoptions_made": pl.Int64(),
    }
)
PRIOR_ADOPTIONS = 2  # a prior weighs as much as the exposures that bring this many adoptions at the overall rate


def shrunk_rates(adoptions: np.ndarray, exposures: np.ndarray) -> np.ndarray:
    """Rates of (users, topics), shrunk towards each user's rate, which is shrunk towards the overall one."""
    if not adoptions.any():
        return np.zeros(adoptions.shape)
    overall = adoptions.sum() / exposures.sum()
    weight = PRIOR_ADOPTIONS / overall
    own = (adoptions.sum(axis=1) + weight * overall) / (exposures.sum(axis=1) + weight)
    return (adoptions + weight * own[:, None]) / (exposures + weight)


def user_roles(
    activity: Activity, regulars: np.ndarray, followers: Adjacency, links: Links, too_late: Links
) -> pl.DataFrame:
    """One row for each regular and topic with any exposure."""
    given, received = (counts[regulars] for counts in count_exposures(activity, followers, too_late))
    won = activity.count_by_topic(links.followee, links.message)[regulars]
    made = activity.count_by_topic(links.follower, links.message)[regulars]
    rates = shrunk_rates(won, given), shrunk_rates(made, received)
    return activity.by_topic(USER_ROLES, regulars, given + received, *rates, given, won, received, made)
