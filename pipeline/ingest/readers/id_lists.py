"""Files that name users or messages: a list, a table, or the results of a batch compliance job."""

import re
from pathlib import Path

import msgspec
import polars as pl

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.readers.columns import SYNONYMS, simplified
from cassim.pipeline.ingest.readers.compliance import asks_removal
from cassim.pipeline.ingest.readers.delimited import SEPARATORS, headers, read_columns
from cassim.pipeline.ingest.readers.ids import exact_ids
from cassim.pipeline.ingest.readers.json_records import is_json, json_records
from cassim.pipeline.ingest.readers.options import ReadOptions
from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.readers.plain import PARQUET
from cassim.pipeline.ingest.readers.source import Source
from cassim.pipeline.storage.remote import fetched, locate

QUOTED = r'^\s*"([^"]*)"\s*$'
SEVERAL = rf'[{SEPARATORS}"]|^\s*\d+ +\d+[\d\s]*$'  # a name may hold spaces, but numbers with spaces are a row
HEADING = re.compile(r"(?i:.*[\W_]id(_str)?)")
HANDLES = ("handle", *SYNONYMS["handle"])


class ComplianceEvent(msgspec.Struct):
    """A line of what `twarc2 compliance-job download` writes."""

    id: str | int
    action: str  # required, so that a file of tweets is not taken for one of these
    reason: str = ""


def read_ids(file: str | Path, column: str = "user_id") -> pl.Series:
    """The distinct ids. A table must say which column holds them: `column`, or a usual name for it.

    No line is skipped, since each could be somebody who asked to be forgotten.
    """
    parsed = Parsed(ReadOptions())
    try:
        source = Source(fetched(locate(file)), str(file))
        if source.magic.startswith(PARQUET):
            table = pl.read_parquet(source.path, glob=False)
            name = named_among(table.columns, column)
            if not name and (table.width > 1 or names_other_ids(table.columns[0])):
                raise unclear(source, f"has the columns {table.columns}", column)
            ids = table[name or table.columns[0]]
        elif is_json(source):
            ids = compliance_ids(source, parsed)
        else:
            ids = listed_ids(source, parsed, column)
    except (OSError, UnicodeDecodeError, pl.exceptions.PolarsError) as error:
        raise CassimError(f"Cannot read ids from {file}: {error}.") from None
    if parsed.rejected:
        line, reason = parsed.rejected.take().select("line", "reason").row(0)
        raise CassimError(f"Line {line} of {file} cannot be read as an id or a compliance result ({reason}): mend it.")
    if simplified(ids.name) in map(simplified, HANDLES):  # with its @, a handle of digits is not taken for an id
        ids = "@" + exact_ids(ids, str(file)).str.strip_prefix("@")
    return exact_ids(ids, str(file)).drop_nulls().unique(maintain_order=True)


def named_among(names: list[str], column: str) -> str | None:
    """The one column that holds the ids. A bare `id`, and then handles, count only where no other column holds any."""
    last_resorts = [("id",), HANDLES] if column == "user_id" else [("id",)]
    for spellings in ((column,), SYNONYMS[column], *([] if any(map(names_other_ids, names)) else last_resorts)):
        if matching := [name for name in names if simplified(name) in map(simplified, spellings)]:
            return matching[0] if len(matching) == 1 else None
    return None


def names_other_ids(name: str) -> bool:
    known = (each for ours, usual in SYNONYMS.items() if ours.endswith("_id") for each in (ours, *usual))
    return simplified(name) in map(simplified, known) or bool(HEADING.fullmatch(name))


def unclear(source: Source, fault: str, column: str) -> CassimError:
    return CassimError(
        f"{source.name} {fault}, so it is not clear which are the ids: give one to a line, under the heading {column}."
    )


def listed_ids(source: Source, parsed: Parsed, column: str) -> pl.Series:
    numbered = [(number, line.strip()) for number, line in source.lines(errors="strict") if line.strip()]
    lines = pl.DataFrame(numbered, {"number": pl.Int64, "line": pl.String}, orient="row")
    if lines["line"].str.contains("\0", literal=True).any():
        raise CassimError(f"{source.name} is UTF-16 or not text at all: save it as UTF-8.")
    for header in headers(source):
        if header.line == lines["number"][0] and (name := named_among(header.names, column)):
            return read_columns(source, parsed, header, [name])[name]

    line = pl.col("line")
    if len(rows := lines.filter(line.str.contains(SEVERAL), ~line.str.contains(QUOTED))):
        raise unclear(source, f"has several values in line {rows['number'][0]} ({rows['line'][0][:60]!r})", column)
    ids = lines["line"].str.replace(QUOTED, "$1")
    first = ids[0] if len(ids) else ""
    if named_among([first], column):
        return ids[1:].alias(first)
    if first == "0" or names_other_ids(first):  # pandas calls a nameless column 0
        raise unclear(source, f"begins with {first!r}, which may be a heading", column)
    return ids


def compliance_ids(source: Source, parsed: Parsed) -> pl.Series:
    events = (event for _, event in json_records(source, parsed, ComplianceEvent))
    return pl.Series([str(each.id) for each in events if asks_removal(each.action, each.reason)], dtype=pl.String)
