"""Files that name users or messages: a list, a table, or the results of a batch compliance job."""

from pathlib import Path

import msgspec
import polars as pl

from cassim.model.errors import CassimError
from cassim.model.remote import fetched, locate
from cassim.pipeline.read.columns import SYNONYMS, simplified
from cassim.pipeline.read.delimited import find_header, read_columns
from cassim.pipeline.read.found import Found
from cassim.pipeline.read.ids import exact_ids
from cassim.pipeline.read.json_records import is_json, json_records
from cassim.pipeline.read.options import Options
from cassim.pipeline.read.plain import PARQUET
from cassim.pipeline.read.source import Source


class ComplianceEvent(msgspec.Struct):
    """A line of what `twarc2 compliance-job download` writes."""

    id: str | int
    action: str  # required, so that a file of tweets is not taken for one of these
    reason: str = ""


def read_ids(file: str | Path, column: str = "user_id") -> pl.Series:
    """The distinct ids. Of a table they are in `column`, under that name or a usual one, or else in the first.

    No line is skipped, since each could be somebody who asked to be forgotten.
    """
    found = Found(Options())
    try:
        source = Source(fetched(locate(file)), str(file))
        if source.magic.startswith(PARQUET):
            table = pl.read_parquet(source.path, glob=False)
            ids = table[named_among(table.columns, column) or table.columns[0]]
        elif is_json(source):
            ids = compliance_ids(source, found)
        else:
            ids = listed_ids(source, found, column)
    except (OSError, UnicodeDecodeError, pl.exceptions.PolarsError) as error:
        raise CassimError(f"Cannot read ids from {file}: {error}.") from None
    if found.rejected:
        line, reason = found.rejected.take().select("line", "reason").row(0)
        raise CassimError(f"Line {line} of {file} cannot be read as an id or a compliance result ({reason}): mend it.")
    if source.damaged_at:
        raise CassimError(f"{file} is cut off or damaged: copy it again.")
    return exact_ids(ids, str(file)).drop_nulls().unique(maintain_order=True)


def named_among(names: list[str], column: str) -> str | None:
    spelled = {simplified(name): name for name in reversed(names)}
    return next((spelled[key] for key in map(simplified, (column, *SYNONYMS[column], "id")) if key in spelled), None)


def listed_ids(source: Source, found: Found, column: str) -> pl.Series:
    lines = pl.Series([line for _, line in source.lines(errors="strict") if line.strip()], dtype=pl.String)
    if lines.str.contains("\0", literal=True).any():
        raise CassimError(f"{source.name} is UTF-16 or not text at all: save it as UTF-8.")
    if header := find_header(source, lambda names: named_among(names, column)):
        name = str(named_among(header.names, column))
        return read_columns(source, found, header, [name])[name]
    ids = lines.str.extract(r'^\s*"([^"]*)"').fill_null(lines.str.extract(r"^([^,;\t]*)"))
    return ids[1:] if named_among(ids.head(1).to_list(), column) else ids


def compliance_ids(source: Source, found: Found) -> pl.Series:
    """Removed places need no action, since no table holds any."""
    events = (event for _, event in json_records(source, found, ComplianceEvent))
    return pl.Series([str(event.id) for event in events if event.reason != "scrub_geo"], dtype=pl.String)
