"""A column of somebody's table, as one of ours."""

import polars as pl

from cassim.pipeline.ingest.readers.counts import parse_counts
from cassim.pipeline.ingest.readers.ids import NULL_WORDS, exact_ids
from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.tables import TIME

NO = ["false", "f", "no", "0", "0.0", "[]", "-1"]


def converted(rows: pl.DataFrame, theirs: str, ours: str, dtype: pl.DataType, parsed: Parsed) -> pl.Series:
    return _values(rows, theirs, ours, dtype, parsed).alias(ours)


def _values(rows: pl.DataFrame, theirs: str, ours: str, dtype: pl.DataType, parsed: Parsed) -> pl.Series:
    values, where = rows[theirs], f"column {theirs} of {parsed.file}"
    if ours == "id" or ours.endswith(("_id", "_of")):
        return exact_ids(values, where)
    if dtype == TIME:
        return parsed.times(rows, theirs, where)
    if values.dtype == dtype != pl.String:
        return values
    text = values.cast(pl.String)
    if dtype == pl.Int64:
        return parse_counts(text)
    if dtype == pl.Boolean:  # a flag, or the very links, media or id whose presence is meant
        said = text.str.head(len("undefined") + 1).str.strip_chars()
        return (~said.str.to_lowercase().is_in(NO)).set(said.is_in(NULL_WORDS), None)
    text = text if ours == "text" else text.set(text.is_in(NULL_WORDS), None)
    return text.str.strip_prefix("@") if ours.endswith("handle") else text
