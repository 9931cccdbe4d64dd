"""A table with one row for each status, which may also describe the statuses that the row reposts or quotes."""

import polars as pl

from cassim.pipeline.ingest.readers.parsed import CAPTURED, DERIVED, EMBEDDED, STATUSES, Parsed
from cassim.pipeline.tables import ATTRIBUTES, TIME, conform

OF_A_STATUS = pl.Schema(
    {"user_id": pl.String(), "at": TIME, "text": pl.String(), "reported_shares": pl.Int64(), **ATTRIBUTES}
)
STATUS_TABLE = pl.Schema(
    {
        "line": pl.Int64(),
        **dict.fromkeys(("id", "repost_of", "quote_of", "via"), pl.String()),
        "captured": pl.Boolean(),  # false: met only inside another status
        **{whose + name: dtype for whose in ("", "original_", "quoted_") for name, dtype in OF_A_STATUS.items()},
    }
)


def add_status_table(parsed: Parsed, table: pl.DataFrame, extras: pl.DataFrame | None = None) -> None:
    """`table` has `line`, `id`, `user_id`, `at` and any other columns of STATUS_TABLE. Faulty rows are rejected here.

    Columns that begin with `original_` describe the status in `repost_of`, and `quoted_` the one in `quote_of`.
    A row with both reposts a quote. `extras` has the user's own columns, row for row.
    """
    if extras is not None and extras.width:
        parsed.status_extras.extend(extras.with_columns(message_id=table["id"]))
    table = conform(table, STATUS_TABLE)
    reposts, quotes = table.drop_nulls("repost_of"), table.drop_nulls("quote_of")
    is_quote, target = pl.col("repost_of").is_null(), pl.coalesce("repost_of", "quote_of")
    known = pl.when(~pl.col("captured")).then(EMBEDDED).otherwise(CAPTURED)
    _add(parsed, table.with_columns(target=target, quote=is_quote), known)
    originals = reposts.select(*_described("original_"), id="repost_of", target="quote_of", quote=True)
    _add(parsed, _once(originals), DERIVED)
    _add(parsed, _once(quotes.select(*_described("quoted_"), id="quote_of", target=None, quote=False)), DERIVED)


def _described(whose: str) -> list[pl.Expr]:
    return [pl.col("line"), *(pl.col(whose + name).alias(name) for name in OF_A_STATUS)]


def _once(copies: pl.DataFrame) -> pl.DataFrame:
    """Every repost describes its original again, and not each as fully."""
    first = pl.exclude("id", "reported_shares").first(ignore_nulls=True)
    return copies.group_by("id", maintain_order=True).agg(first, pl.col("reported_shares").max())


def _add(parsed: Parsed, statuses: pl.DataFrame, known: int | pl.Expr) -> None:
    if len(statuses):
        parsed.statuses.extend(conform(statuses.with_columns(known=known), pl.Schema(STATUSES | {"at": TIME})))
