"""Recognising each file's format from its content, and handing it to that format's reader."""

import os
from itertools import islice
from pathlib import Path
from typing import Any

from cassim.model.errors import CassimError
from cassim.model.progress import Progress
from cassim.model.remote import fetched
from cassim.pipeline.read.columns import REQUIRED, explain_mismatch, match_tables
from cassim.pipeline.read.found import Found
from cassim.pipeline.read.json_records import is_json, json_records
from cassim.pipeline.read.layouts import JSON_LAYOUTS, LAYOUTS, PLAIN, Layout, Records
from cassim.pipeline.read.plain import PARQUET
from cassim.pipeline.read.source import Source, UnrecognisedError

RECORDS_TO_RECOGNISE = 200


def read_files(files: list[Path], found: Found) -> None:
    places = [Path(str(file.absolute())) for file in files]
    root = os.path.commonpath([place.parent for place in places])
    progress = Progress("Reading", len(files))
    for path, place in zip(files, places, strict=True):
        name = str(place.relative_to(root)).encode(errors="replace").decode()
        source = Source(fetched(path), name, progress)
        found.begin(name)
        try:
            layout = _choose(source, found.options.format, found, insist=len(files) == 1)
            layout.read(source, found)
        except UnrecognisedError as error:
            # Without its posts, a table of shares would be misread as whole cascades.
            if len(files) == 1 or source.stem in REQUIRED:
                raise
            found.ignored[name] = str(error)
        else:
            found.formats.update([] if layout.companion else [layout.format])
            if source.damaged_at:
                found.reject(source.damaged_at, "compressed data is cut off or damaged")
        progress.advance(note="files")
    if len(found.ignored) == len(files):
        largest = max(files, key=lambda file: file.stat().st_size)
        reason = list(found.ignored.values())[files.index(largest)]
        raise CassimError(f"None of the {len(files):,} files holds cascades; {reason}")


def _choose(source: Source, format: str, found: Found, *, insist: bool) -> Layout:
    """The layout to read a file with. A forced format leaves alone the edge tables and unrelated files beside it."""
    if source.magic.startswith(PARQUET):
        return PLAIN
    _refuse_unreadable(source)
    if format == "plain":
        return PLAIN
    records = _first_records(source, found)
    forced = [layout for layout in LAYOUTS if layout.format == format]
    candidates = JSON_LAYOUTS if records else (*forced, *LAYOUTS)
    layout = next((layout for layout in candidates if layout.recognises(source, records)), PLAIN)
    if forced and layout not in forced and (insist or not (layout.companion or layout is PLAIN)):
        return forced[0]
    if layout is PLAIN and records:
        keys = list(dict.fromkeys(key for record in records for key in record))
        if not match_tables(keys, found.options.columns, source.stem):
            raise UnrecognisedError(_explain_json(source, records[0], keys))
    return layout


def _first_records(source: Source, found: Found) -> Records:
    if not is_json(source):
        return []
    records = json_records(source, Found(found.options), dict)
    first = [record for _, record in islice(records, 1)]
    if first and any(layout.recognises(source, first) for layout in JSON_LAYOUTS):
        return first
    return first + [record for _, record in islice(records, RECORDS_TO_RECOGNISE)]


def _refuse_unreadable(source: Source) -> None:
    if source.magic.startswith(b"PK\x03\x04"):
        raise UnrecognisedError(f"{source.name} is a workbook or a zip archive: save it as CSV UTF-8, or unpack it.")
    if not source.head:
        state = "is cut off or damaged" if source.damaged_at else "is empty"
        raise UnrecognisedError(f"{source.name} {state}: give a file with posts or shares in it.")
    if source.magic.startswith((b"\xff\xfe", b"\xfe\xff")) or source.head[0].count("\0") > 3:
        raise UnrecognisedError(f"{source.name} is UTF-16 or not text at all: unpack it or save it as UTF-8.")
    if source.head[0].startswith("window.YTD"):
        raise UnrecognisedError(
            f"{source.name} is from a personal Twitter archive, which does not say who shared a tweet: "
            "give tweets collected from the API."
        )


def _explain_json(source: Source, record: dict[str, Any], keys: list[str]) -> str:
    data = record.get("data", record)
    first = data[0] if isinstance(data, list) and data else data
    if isinstance(first, dict) and first.keys() & {"username", "screen_name", "acct"} and "text" not in first:
        return f"{source.name} is a list of users, with no cascades in it: give their posts and shares."
    return explain_mismatch(source.name, keys, source.stem)
