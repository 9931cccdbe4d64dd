"""Plain tables of posts, shares and follows, from Parquet, CSV, TSV, JSON or a polars frame."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import polars as pl

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.readers.columns import (
    REQUIRED,
    Tables,
    explain_mismatch,
    known_names,
    match_tables,
    simplified,
)
from cassim.pipeline.ingest.readers.counts import parse_counts
from cassim.pipeline.ingest.readers.delimited import find_header, headers, read_columns
from cassim.pipeline.ingest.readers.ids import NULL_WORDS, exact_ids, tidy_ids, without_null_words
from cassim.pipeline.ingest.readers.json_records import is_json, json_records
from cassim.pipeline.ingest.readers.parsed import BATCH, IN_FUTURE, Parsed
from cassim.pipeline.ingest.readers.source import Source, UnrecognisedError
from cassim.pipeline.ingest.readers.times import from_typed, latest_possible
from cassim.pipeline.tables import FOLLOWS, POSTS, conform

PARQUET = b"PAR1"


def read(source: Source, parsed: Parsed) -> None:
    if source.magic.startswith(PARQUET):
        try:
            add_frame(pl.scan_parquet(source.path, glob=False), source.stem, parsed)
        except OSError as error:
            raise CassimError(f"Cannot read {source.name}: {error}. Try again.") from error
        except pl.exceptions.ComputeError as error:
            raise CassimError(f"{source.name} is a damaged or cut-off Parquet file: copy it again.") from error
    elif is_json(source):
        frame = _json_frame(source, parsed)
        _add_rows(frame, _tables(frame.columns[1:], source.stem, parsed), parsed)
    else:
        header = find_header(source, lambda names: match_tables(names, parsed.options.columns, source.stem))
        header = header or max(headers(source), key=lambda other: len(other.names), default=None)
        if header is None:
            raise UnrecognisedError(f"{source.name} is in no format that cassim knows: see docs/formats.md.")
        tables = _tables(header.names, source.stem, parsed)
        _add_rows(read_columns(source, parsed, header, _used(tables)), tables, parsed)


def as_lazy(frames: dict[str, Any]) -> dict[str, pl.LazyFrame]:
    """The frames that were given, by their tables' names."""
    for table, frame in frames.items():
        if not isinstance(frame, pl.DataFrame | pl.LazyFrame | None):
            raise CassimError(f"{table} is a {type(frame).__name__}: give a polars frame, as polars.from_pandas makes.")
    return {table: frame.lazy() for table, frame in frames.items() if frame is not None and len(frame.collect_schema())}


def tables_in(schema: pl.Schema, stem: str, parsed: Parsed) -> Tables:
    tables = _tables(schema.names(), stem, parsed)
    for name in _used(tables):
        if schema[name].is_nested() or schema[name] in (pl.Object, pl.Binary, pl.Duration, pl.Time):
            raise CassimError(f"Column {name} of {parsed.file} holds {schema[name]}: give text, numbers or dates.")
    return tables


def add_frame(frame: pl.LazyFrame, stem: str, parsed: Parsed) -> None:
    schema = frame.collect_schema()
    tables = tables_in(schema, stem, parsed)
    if "follows" in tables and _can_stream(tables["follows"], schema):
        _stream_follows(frame, tables.pop("follows"), parsed)
    if tables:
        rows = (
            frame.select(_used(tables)).with_row_index("line", 1).cast({"line": pl.Int64}).collect(engine="in-memory")
        )
        parsed.records += len(rows)
        _add_rows(rows, tables, parsed)


def _tables(names: Iterable[str], stem: str, parsed: Parsed) -> Tables:
    names = list(names)
    tables = match_tables(names, parsed.options.columns, stem)
    if not tables:
        raise UnrecognisedError(explain_mismatch(parsed.file, names, stem))
    return tables


def _used(tables: Tables) -> list[str]:
    return list(dict.fromkeys(theirs for columns in tables.values() for theirs in columns.values()))


def _can_stream(columns: dict[str, str], schema: pl.Schema) -> bool:
    """Whether the types alone show that no value needs a check."""
    return all(
        schema[theirs] in (pl.Datetime, pl.Date, pl.Null)
        if ours == "followed_at"
        else schema[theirs].is_integer() or schema[theirs] in (pl.String, pl.Categorical, pl.Enum)
        for ours, theirs in columns.items()
    )


def _stream_follows(frame: pl.LazyFrame, columns: dict[str, str], parsed: Parsed) -> None:
    follows = frame.select(**columns)
    if "followed_at" in columns:
        follows = follows.with_columns(
            from_typed("followed_at", follows.collect_schema()["followed_at"], parsed.options)
        )
    follows = conform(follows, FOLLOWS)
    sample = follows.head(BATCH).collect()
    for name in REQUIRED["follows"]:
        if not exact_ids(sample[name], f"column {columns[name]} of {parsed.file}").equals(sample[name]):
            follows = follows.with_columns(tidy_ids(pl.col(name)))
        elif not frame.collect_schema()[columns[name]].is_integer():
            follows = follows.with_columns(without_null_words(pl.col(name)))
    parsed.follows.append(follows.drop_nulls(REQUIRED["follows"]))


def _add_rows(rows: pl.DataFrame, tables: Tables, parsed: Parsed) -> None:
    parsed.tables[parsed.file] = tuple(tables)
    for table, columns in tables.items():
        frame = rows.select("line", **columns)
        # A row may be empty, or belong to another table in the same file.
        own = REQUIRED[table][1:] if len(tables) > 1 else list(columns)
        frame = frame.filter(pl.any_horizontal(pl.col(own).is_not_null()))
        faults, converted = {}, []
        for ours, theirs in columns.items():
            values = _converted(frame, ours, f"column {theirs} of {parsed.file}", parsed)
            if ours in REQUIRED[table]:
                faults[f"no readable {ours}" if ours.endswith("_at") else f"no {ours}"] = pl.col(ours).is_null()
            elif ours == "followed_at":  # read as undated, the edge would count as known from the start
                written = ~frame[ours].cast(pl.String).str.strip_chars().fill_null("").is_in(NULL_WORDS)
                faults["no readable followed_at"] = pl.lit(written & values.is_null())
            if ours.endswith("_at"):
                faults[IN_FUTURE] = pl.col(ours) > latest_possible()
            converted.append(values)
        read = frame.with_columns(converted)
        frame = parsed.require(read, faults)
        if table == "posts":
            parsed.posts_table = True
            parsed.posts.frames.append(frame)  # checked already
            if len(frame) < len(read):
                unreadable = read.join(frame, on="line", how="anti")
                parsed.unreadable_posts.extend(conform(unreadable, parsed.unreadable_posts.schema))
        elif table == "follows":
            parsed.follows.append(conform(frame, FOLLOWS).lazy())
        else:
            parsed.table_shares.extend(frame.drop("text", strict=False))
            if "text" in columns:
                parsed.texts.extend(frame.sort("shared_at", maintain_order=True).select("message_id", "text"))


def _converted(frame: pl.DataFrame, name: str, where: str, parsed: Parsed) -> pl.Series:
    values = frame[name]
    if values.name.endswith("_id"):
        return exact_ids(values, where)
    if values.name.endswith("_at"):
        return parsed.times(frame, name, where)
    if values.dtype == POSTS[values.name]:
        return values
    text = values.cast(pl.String)
    if values.name == "captured":
        return ~text.str.strip_chars().str.to_lowercase().is_in(["false", "0", "no"])
    if values.name == "reported_shares":
        return parse_counts(text)
    return text


def _json_frame(source: Source, parsed: Parsed) -> pl.DataFrame:
    """The records' single values as strings, which keeps long ids exact whichever type each line gives them."""
    spelling: dict[str, str] = {"line": "line"}
    known = known_names(parsed.options.columns)

    def row(line: int, record: dict[str, Any]) -> dict[str, Any]:
        cells = {
            spelling.setdefault(simplified(key), key): None if value is None else str(value)
            for key, value in record.items()
            if simplified(key) in known and not isinstance(value, dict | list)
        }
        if not cells:
            parsed.reject(line, "none of the table's columns")
        return cells | {"line": line}

    rows = (row(line, record) for line, record in json_records(source, parsed, dict[str, Any]))
    frames = [pl.DataFrame(schema={"line": pl.Int64})]
    while batch := list(islice(rows, BATCH)):
        frames.append(pl.DataFrame(batch, schema=dict.fromkeys(spelling.values(), pl.String) | {"line": pl.Int64}))
    return pl.concat(frames, how="diagonal")
