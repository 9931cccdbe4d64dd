"""What users are called, for people to read."""

import polars as pl

from cassim.pipeline.ingest.privacy.ids import PSEUDONYM
from cassim.pipeline.tables import USER_NAMES, positions


def latest_names(user_details: pl.LazyFrame) -> pl.DataFrame:
    """The last handle and name that each user was seen with, sorted by id."""
    details = user_details.select(*USER_NAMES, "seen_at").collect()
    if details.is_empty():
        return USER_NAMES.to_frame()
    named = details.filter(pl.any_horizontal(pl.col("handle", "name").is_not_null()))
    latest = pl.col("handle", "name").drop_nulls().last()
    return named.sort("seen_at", maintain_order=True).group_by("user_id").agg(latest).sort("user_id")


def with_names(table: pl.DataFrame, column: str, *sources: pl.DataFrame) -> pl.DataFrame:
    """`user_id` gains `handle` and `name`, `author_id` gains `author_handle` and `author_name`, and so on.

    Each comes from the first of the results of `latest_names` that has it.
    """
    handles = names = pl.Series(dtype=pl.String).clear(len(table))
    for source in filter(len, sources):
        rows = pl.Series(positions(table[column].fill_null(""), source["user_id"])).replace(-1, None)
        handles, names = handles.fill_null(source["handle"].gather(rows)), names.fill_null(source["name"].gather(rows))
        handles = handles.set(handles.str.contains(PSEUDONYM), None)  # one of those says nothing
    prefix = "" if column == "user_id" else column.removesuffix("id")
    return table.hstack([handles.alias(f"{prefix}handle"), names.alias(f"{prefix}name")])
