"""The schemas of the tables that users read or write."""

from typing import TypeVar

import polars as pl

TIME = pl.Datetime("us", "UTC")

POSTS = pl.Schema(
    {
        "message_id": pl.String(),
        "author_id": pl.String(),
        "posted_at": TIME,
        "text": pl.String(),
        "captured": pl.Boolean(),  # false: known only through a later share of it
        "reported_shares": pl.Int64(),  # the platform's own count, where it gives one
    }
)
SHARES = pl.Schema(
    {
        "message_id": pl.String(),
        "user_id": pl.String(),
        "shared_at": TIME,
        "parent_id": pl.String(),
        "share_id": pl.String(),  # the retweet's own id, by which a request to forget it comes
    }
)
FOLLOWS = pl.Schema({"follower_id": pl.String(), "followee_id": pl.String(), "followed_at": TIME})
REJECTED = pl.Schema({"file": pl.String(), "line": pl.Int64(), "reason": pl.String()})

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


def conform(frame: Frame, schema: pl.Schema) -> Frame:
    """Give a frame exactly these columns and types; absent columns become null."""
    present = frame.collect_schema()
    if present == schema:
        return frame
    absent = [pl.lit(None).alias(name) for name in schema if name not in present]
    return frame.with_columns(absent).select(pl.col(name).cast(dtype) for name, dtype in schema.items())
