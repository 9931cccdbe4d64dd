"""The figures that describe ingested data."""

from typing import Any

import polars as pl

from cassim.pipeline.durations import parse_duration
from cassim.pipeline.ingest.collection import Collection
from cassim.pipeline.ingest.windows import suggest_windows

QUANTILES = {"min": 0, "median": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}


def describe(
    posts: pl.DataFrame, shares: pl.DataFrame, collection: Collection, dropped_retweets: int
) -> dict[str, Any]:
    counts = shares.group_by("message_id").agg(pl.len(), pl.col("counted").sum())
    messages = posts.join(counts, on="message_id", how="left").with_columns(pl.col("len", "counted").fill_null(0))
    reported = messages.drop_nulls("reported_shares")
    times = pl.concat([posts["posted_at"], shares["shared_at"]]).sort()
    sound = posts.filter(collection.flaw(pl.col("posted_at")).is_null())
    observe, horizon = suggest_windows(sound if len(sound) else posts, shares, collection)
    flaws = posts.select(collection.flaw(pl.col("posted_at") + parse_duration(horizon)))["flaw"].drop_nulls()
    return {
        "first_event": times[0].isoformat(),
        "last_event": times[-1].isoformat(),
        "messages": len(posts),
        "users": pl.concat([posts["author_id"], shares["user_id"]]).n_unique(),
        "shares": len(shares),
        "has_text": posts["text"].count() > 0,
        "has_parents": shares["parent_id"].count() > 0,
        "sizes": {name: int(messages["len"].quantile(q, "lower") or 0) + 1 for name, q in QUANTILES.items()},
        "captured_retweets": int(reported["counted"].sum()) if len(reported) else None,
        "reported_retweets": int(reported["reported_shares"].sum()) + dropped_retweets if len(reported) else None,
        "flawed": dict(sorted(flaws.value_counts().rows())),
        "observe": observe,
        "horizon": horizon,
    }
