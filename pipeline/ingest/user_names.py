"""What users are called, for people to read."""

from collections.abc import Iterable

import polars as pl

from cassim.pipeline.ingest.privacy.ids import PSEUDONYM
from cassim.pipeline.tables import USER_NAMES, positions


def latest_names(user_details: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    """The last handle and name that each user was seen with, sorted by id."""
    named = user_details.lazy().filter(pl.any_horizontal(pl.col("handle", "name").is_not_null()))
    latest = pl.col("handle", "name").drop_nulls().last()
    return named.sort("seen_at", maintain_order=True).group_by("user_id").agg(latest).sort("user_id").collect()


def _names_of(users: pl.Series, sources: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """A `handle` and a `name` for each user, from the first result of `latest_names` that has one."""
    found = USER_NAMES.to_frame().clear(len(users)).drop("user_id")
    for names in filter(len, sources):
        rows = pl.Series(positions(users.fill_null(""), names["user_id"])).replace(-1, None)
        found = found.with_columns(pl.col(column).fill_null(names[column].gather(rows)) for column in found.columns)
    handle = pl.when(~pl.col("handle").str.contains(PSEUDONYM)).then("handle")  # one of those says nothing
    return found.select(handle, "name")


def with_names(table: pl.DataFrame, column: str, *sources: pl.DataFrame) -> pl.DataFrame:
    """`user_id` gains `handle` and `name`, `author_id` gains `author_handle` and `author_name`, and so on."""
    prefix = "" if column == "user_id" else column.removesuffix("id")
    return table.with_columns(*_names_of(table[column], sources).select(pl.all().name.prefix(prefix)))
