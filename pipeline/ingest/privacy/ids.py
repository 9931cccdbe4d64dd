"""Where ids stand in our tables, and their keyed hashes."""

import hashlib
from collections.abc import Iterable, Sequence

import polars as pl

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.privacy.extras import extra_columns

USER_COLUMNS = ("user_id", "author_id", "parent_id", "follower_id", "followee_id", "early_adopter_id")
MESSAGE_COLUMNS = ("message_id", "share_id")
ID_COLUMNS = USER_COLUMNS, MESSAGE_COLUMNS
PREFIX = "anon-"
PSEUDONYM = f"^{PREFIX}[0-9a-f]{{24}}$"

Tables = dict[str, pl.LazyFrame]


def columns_among(table: pl.LazyFrame, columns: Sequence[str]) -> list[str]:
    """One of the user's own columns may have the name of one of ours, without its meaning."""
    extras = extra_columns(table)
    return [name for name in table.collect_schema() if name in columns and name not in extras]


def ids_in(tables: Iterable[pl.LazyFrame], columns: Sequence[str]) -> pl.Series:
    """The distinct ids in those of the columns that each table has."""
    found = [
        table.select(id=pl.col(name).cast(pl.String)).unique().collect(engine="streaming")["id"]
        for table in tables
        for name in columns_among(table, columns)
    ]
    return distinct(*found)


def distinct(*ids: pl.Series) -> pl.Series:
    if not ids:
        return pl.Series(dtype=pl.String)
    return pl.concat([pl.Series(dtype=pl.String), *ids]).drop_nulls().unique(maintain_order=True)


def as_ids(given: Iterable[object] | str | int) -> pl.Series:
    """The distinct ids that a caller named."""
    if hasattr(given, "columns"):  # pandas would give the names of its columns, such as 0
        raise CassimError("A table was given for ids: give the one column of it that holds them.")
    several = [given] if isinstance(given, str | int) else given
    return distinct(pl.Series([str(each).strip() for each in several], dtype=pl.String))


def hashed(ids: pl.Series, key: bytes) -> pl.Series:
    """96 bits of keyed BLAKE2b, in hexadecimal."""
    return pl.Series(
        [hashlib.blake2b(each.encode(), key=key, digest_size=12).hexdigest() for each in ids], dtype=pl.String
    )
