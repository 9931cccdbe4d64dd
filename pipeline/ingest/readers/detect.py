"""Recognising each file's format from its content, and handing it to that format's reader."""

import os
from itertools import islice
from pathlib import Path
from typing import Any

from cassim.model.errors import CassimError
from cassim.model.progress import Progress
from cassim.pipeline.ingest.readers.columns import REQUIRED, explain_mismatch, known_names, match_tables, simplified
from cassim.pipeline.ingest.readers.json_records import is_json, json_records
from cassim.pipeline.ingest.readers.layouts import JSON_LAYOUTS, LAYOUTS, PLAIN, Layout, Records
from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.readers.plain import PARQUET
from cassim.pipeline.ingest.readers.source import NoDataError, Source, UnrecognisedError
from cassim.pipeline.ingest.readers.unrelated import is_about_the_data, is_named_as_no_data
from cassim.pipeline.storage.remote import fetched

RECORDS_TO_RECOGNISE = 200


def read_files(files: list[Path], parsed: Parsed) -> None:
    places = [Path(str(file.absolute())) for file in files]
    root = os.path.commonpath([place.parent for place in places])
    progress = Progress("Reading", len(files))
    for path, place in zip(files, places, strict=True):
        name = str(place.relative_to(root)).encode(errors="replace").decode()
        source = Source(fetched(path), name, progress)
        parsed.begin(name)
        if len(files) == 1:
            _read(source, parsed, alone=True)
        else:
            _read_or_pass_over(source, parsed)
        progress.advance(note="files")
    if len(parsed.ignored) == len(files):
        largest = max(files, key=lambda file: file.stat().st_size)
        reason = list(parsed.ignored.values())[files.index(largest)]
        raise CassimError(f"None of the {len(files):,} files holds cascades; {reason}")


def _read(source: Source, parsed: Parsed, *, alone: bool) -> None:
    layout = _choose(source, parsed.options.format, parsed, insist=alone)
    parsed.tables[source.name] = layout.read  # a plain file then says which table it holds
    layout.read(source, parsed)
    parsed.formats.update([] if layout.companion else [layout.format])


def _read_or_pass_over(source: Source, parsed: Parsed) -> None:
    if is_named_as_no_data(source):
        parsed.ignored[source.name] = f"{source.name} is not named like data: rename it, or give it alone."
        return
    try:
        _read(source, parsed, alone=False)
    except UnrecognisedError as error:
        # Without its posts, a table of shares would be misread as whole cascades.
        if source.stem in REQUIRED or not (isinstance(error, NoDataError) or is_about_the_data(source)):
            raise CassimError(f"{error} If it is not data, move it away or give a glob that leaves it out.") from None
        parsed.ignored[source.name] = str(error)


def _choose(source: Source, format: str, parsed: Parsed, *, insist: bool) -> Layout:
    """The layout to read a file with. A forced format leaves alone the edge tables and unrelated files beside it."""
    if source.magic.startswith(PARQUET):
        return PLAIN
    _refuse_unreadable(source)
    if format == "plain":
        return PLAIN
    records = _first_records(source, parsed)
    forced = [layout for layout in LAYOUTS if layout.format == format]
    candidates = JSON_LAYOUTS if records else (*forced, *LAYOUTS)
    layout = next((layout for layout in candidates if layout.recognises(source, records)), PLAIN)
    if forced and layout not in forced and (insist or not (layout.companion or layout is PLAIN)):
        return forced[0]
    if layout is PLAIN and records:
        keys = list(dict.fromkeys(key for record in records for key in record))
        if not match_tables(keys, parsed.options.columns, source.stem):
            raise _json_refusal(source, records[0], keys)
    return layout


def _first_records(source: Source, parsed: Parsed) -> Records:
    if not is_json(source):
        return []
    records = json_records(source, Parsed(parsed.options), dict)
    first = [record for _, record in islice(records, 1)]
    if first and any(layout.recognises(source, first) for layout in JSON_LAYOUTS):
        return first
    return first + [record for _, record in islice(records, RECORDS_TO_RECOGNISE)]


def _refuse_unreadable(source: Source) -> None:
    if source.magic.startswith(b"PK\x03\x04"):
        raise UnrecognisedError(f"{source.name} is a workbook or a zip archive: save it as CSV UTF-8, or unpack it.")
    if source.head in ([], ["[]"]):
        raise NoDataError(f"{source.name} is empty: give a file with posts or shares in it.")
    if source.magic.startswith((b"\xff\xfe", b"\xfe\xff")) or source.head[0].count("\0") > 3:
        raise UnrecognisedError(f"{source.name} is UTF-16 or not text at all: unpack it or save it as UTF-8.")
    if source.head[0].startswith("window.YTD"):
        raise UnrecognisedError(
            f"{source.name} is from a personal Twitter archive, which does not say who shared a tweet: "
            "give tweets collected from the API."
        )


def _json_refusal(source: Source, record: dict[str, Any], keys: list[str]) -> UnrecognisedError:
    data = record.get("data", record)
    first = data[0] if isinstance(data, list) and data else data
    fields = first.keys() if isinstance(first, dict) else set()
    of_a_message = known_names({}).difference(["id", "createdat", "userid"]).intersection(map(simplified, fields))
    if fields & {"username", "screen_name", "acct"} and fields & {"id", "id_str"} and not of_a_message:
        return NoDataError(f"{source.name} is a list of users, with no cascades in it: give their posts and shares.")
    if set(keys) <= {"meta"}:
        return NoDataError(f"{source.name} is an empty response: give a file with posts or shares in it.")
    return UnrecognisedError(explain_mismatch(source.name, keys, source.stem))
