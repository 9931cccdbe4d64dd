"""The `cascades.txt` of MS-HGAT and FOREST, a cascade of users and times to a line, and their `edges.txt`."""

import re
from pathlib import PurePath

from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.readers.source import Source
from cassim.pipeline.ingest.readers.times import microseconds

NUMBER = r"\d+(?:\.\d+)?(?:[eE]\+?\d+)?"
MSHGAT_LINE = re.compile(rf"(?:[^\s,]+ )?[^\s,]+ {NUMBER},(?:$|[^\s,]+ \d)")
FOREST_LINE = re.compile(rf"[^\s,]+,{NUMBER} [^\s,]+,\d")
EDGE_LINE = re.compile(r"([^\s,]+)(?:\s*,\s*|\s+)([^\s,]+)$")


def read_mshgat(source: Source, parsed: Parsed) -> None:
    for line, text in parsed.lines(source):
        _add_cascade(parsed, line, [item.split() for item in text.split(",") if item.strip()])


def read_forest(source: Source, parsed: Parsed) -> None:
    for line, text in parsed.lines(source):
        _add_cascade(parsed, line, [item.split(",") for item in text.split()])


def read_edges(source: Source, parsed: Parsed) -> None:
    for line, text in parsed.lines(source):
        if edge := EDGE_LINE.match(text):
            parsed.edges.append(edge[1], edge[2], None, None)
        else:
            parsed.reject(line, "not a pair of users")


def _add_cascade(parsed: Parsed, line: int, items: list[list[str]]) -> None:
    """Cascades have no ids here, so each is named after its file and line."""
    file = PurePath(parsed.file)
    message = f"{(file.parent / file.name.partition('.')[0]).as_posix()}:{line}"
    if parsed.cascade_files.setdefault(hash(repr(items)), parsed.file) != parsed.file:
        parsed.skipped["cascade repeated in another file"] += 1
        return
    latest, broken = None, not items
    for place, (*users, time) in enumerate(items, 1):
        at = _time(time) if 1 <= len(users) <= 2 and all(users) else None
        # A line that ends in the middle of a number leaves a time far too small.
        if at is None or (place == len(items) and latest is not None and at < latest / 5):
            broken = True
            continue
        latest = at
        for user in users:  # the root has no time of its own, and shares that of the first adopter
            parsed.adoptions.append(line, message, user, at, None)
    if broken:
        parsed.reject(line, "cut-off or broken item in a cascade")


def _time(text: str) -> int | None:
    try:
        number = float(text)
        return microseconds(number / 1000 if number >= 1e11 else number)
    except ValueError:
        return None
