"""JSON records as a table of strings, which keeps long ids exact whichever type each record gives them."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import msgspec
import polars as pl

from cassim.pipeline.ingest.readers.columns import known_names, simplified
from cassim.pipeline.ingest.readers.json_records import json_records
from cassim.pipeline.ingest.readers.parsed import BATCH, Parsed
from cassim.pipeline.ingest.readers.source import Source


def cells_of(record: dict[str, Any], columns: Mapping[str, str]) -> dict[str, str | None]:
    """The fields that the columns setting names by a dotted path, and all the record's own. Nested ones stay JSON."""
    cells: dict[str, str | None] = {}
    for path in columns.values():
        if "." in path and (value := _below(record, path)) is not None:
            cells[path] = str(value)
    for key, value in record.items():
        if isinstance(value, dict | list):
            cells[f"{key}_json"] = msgspec.json.encode(value).decode()
        elif value is not None:
            cells[key] = str(value)
        else:
            cells[key] = None
    return cells


def _below(value: Any, path: str) -> Any:
    for step in path.split("."):
        if isinstance(value, list):
            value = dict(zip(map(str, range(len(value))), value, strict=True))
        value = value.get(step) if isinstance(value, dict) else None
    return None if isinstance(value, dict | list) else value


def json_table(source: Source, parsed: Parsed) -> tuple[pl.Series, pl.DataFrame]:
    """The records' lines, and their cells."""
    columns = parsed.options.columns
    paths = [path for path in columns.values() if "." in path]
    known, spelling, lines = known_names(columns), dict[str, str](), []
    records, frames = json_records(source, parsed, dict[str, Any]), [pl.DataFrame()]
    while batch := list(islice(records, BATCH)):
        rows = []
        for line, record in batch:
            cells = cells_of(record, columns)
            if any(simplified(key) in known for key in cells):
                lines.append(line)
                rows.append(cells)
            else:
                parsed.reject(line, "none of the table's columns")
        keys = dict.fromkeys(key for row in rows for key in row)
        frame, alike = pl.DataFrame(rows, dict.fromkeys(keys, pl.String)), dict[str, list[str]]()
        for key in keys:  # records may spell one field in several ways
            alike.setdefault(key if key in paths else spelling.setdefault(simplified(key), key), []).append(key)
        frames.append(frame.select(pl.coalesce(map(frame.get_column, same)).alias(key) for key, same in alike.items()))
    table = pl.concat(frames, how="diagonal")
    return pl.Series("line", lines, pl.Int64), table.select(sorted(table, key=lambda column: column.name not in paths))
