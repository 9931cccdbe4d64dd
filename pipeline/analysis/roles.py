"""Each user's influence and susceptibility by topic, as adoptions per exposure."""

import numpy as np
import polars as pl

from cassim.pipeline.analysis.activity import Activity
from cassim.pipeline.analysis.exposures import Links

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
    activity: Activity, regulars: np.ndarray, links: Links, given: np.ndarray, received: np.ndarray
) -> pl.DataFrame:
    """One row for each regular and topic with any exposure."""
    given, received = given[regulars], received[regulars]
    won = activity.count_by_topic(links.followee, links.message)[regulars]
    made = activity.count_by_topic(links.follower, links.message)[regulars]
    user, topic = np.nonzero(given + received)
    values = shrunk_rates(won, given), shrunk_rates(made, received), given, won, received, made
    columns = activity.user_ids.gather(regulars[user]), activity.topic_ids[topic], *(v[user, topic] for v in values)
    return pl.DataFrame(dict(zip(USER_ROLES, columns, strict=True)), USER_ROLES)
