"""The `cascades.txt` of MS-HGAT and FOREST, a cascade of users and times to a line, and their `edges.txt`."""

import re
from collections.abc import Callable
from math import isfinite
from pathlib import PurePath

import polars as pl

from cassim.pipeline.ingest.readers.clocks import since_epoch
from cassim.pipeline.ingest.readers.parsed import SHARES, Parsed, Rows
from cassim.pipeline.ingest.readers.source import Source

NUMBER = r"\d+(?:\.\d+)?(?:[eE]\+?\d+)?"
MSHGAT_LINE = re.compile(rf"(?:[^\s,]+\s+)?[^\s,]+\s+{NUMBER}\s*,\s*(?:$|[^\s,]+\s+\d)")
FOREST_LINE = re.compile(rf"[^\s,]+, ?{NUMBER}\s+[^\s,]+, ?\d")
EDGE_LINE = re.compile(r"([^\s,]+)(?:\s*,\s*|\s+)([^\s,]+)$")
BROKEN = "cut-off or broken item in a cascade"
TOO_SMALL = "a time far below the one before it, as if cut off or without its decimal point"
LOST_DIGIT = 5  # a number that has lost a digit is smaller by more than this factor

Items = list[list[str]]


def read_mshgat(source: Source, parsed: Parsed) -> None:
    _read(source, parsed, lambda text: [item.split() for item in text.split(",") if item.strip()])


def read_forest(source: Source, parsed: Parsed) -> None:
    _read(source, parsed, lambda text: [item.split(",") for item in text.replace(", ", ",").split()])


def read_edges(source: Source, parsed: Parsed) -> None:
    for line, text in parsed.lines(source):
        if edge := EDGE_LINE.match(text):
            parsed.edges.append(edge[1], edge[2], None, None)
        else:
            parsed.reject(line, "not a pair of users")


def _read(source: Source, parsed: Parsed, split: Callable[[str], Items]) -> None:
    """Cascades have no ids here, so each is named after its file and line."""
    file, adoptions = PurePath(parsed.file), Rows(SHARES | {"shared_at": pl.Float64})
    name = (file.parent / file.name.partition(".")[0]).as_posix()
    for line, text in parsed.lines(source):
        if parsed.cascade_files.setdefault(hash(text.rstrip(", ")), parsed.file) != parsed.file:
            parsed.skipped["cascade repeated in another file"] += 1
        elif fault := _add_cascade(adoptions, line, f"{name}:{line}", split(text)):
            parsed.reject(line, fault)
    found = adoptions.take()
    parsed.adoptions.extend(found.with_columns(shared_at=since_epoch(found["shared_at"], parsed.options, parsed.file)))


def _add_cascade(adoptions: Rows, line: int, message: str, items: Items) -> str | None:
    """Returns what is wrong with any items that were left out."""
    latest, fault = 0.0, None if items else BROKEN
    for *users, time in items:
        count = _number(time) if 1 <= len(users) <= 2 and all(users) else None
        if count is None:
            fault = BROKEN
        elif count < latest / LOST_DIGIT:
            fault = TOO_SMALL
        else:
            latest = count
            for user in users:  # the root has no time of its own, and shares that of the first adopter
                adoptions.append(line, message, user, count, None)
    return fault


def _number(text: str) -> float | None:
    try:
        return number if isfinite(number := float(text)) else None
    except ValueError:
        return None
