"""The `dataset.txt` of DeepHawkes and CasFlow: id, root, time, count and the paths of one cascade to a line."""

import re
from datetime import UTC, datetime

from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.readers.source import Source
from cassim.pipeline.ingest.readers.times import microseconds

LINE = re.compile(r"[^\t]+\t[^\t]+\t[\d.-]+\t\d+\t[^\s:]+:[\d.]+(?: [^\t]*)?$")
ARTIFICIAL_ROOT = "-1"


def read(source: Source, parsed: Parsed) -> None:
    for line, text in parsed.lines(source):
        try:
            message, root, published, _, *paths = text.split()
            zero, unit = _clock(published)
            posted_at = microseconds(zero)
            steps = [(users.split("/"), float(delay)) for users, _, delay in (path.rpartition(":") for path in paths)]
            shares = [(users[-1], microseconds(zero + delay * unit), users[-2:-1]) for users, delay in steps]
        except ValueError:
            parsed.reject(line, "not a cascade of id, root, time, count and paths")
            continue
        if root != ARTIFICIAL_ROOT:
            parsed.posts.append(line, message, root, posted_at, None)
        table = parsed.adoptions if root == ARTIFICIAL_ROOT else parsed.shares
        for user, at, parents in shares:
            if user != ARTIFICIAL_ROOT and (parents or user != root):
                table.append(line, message, user, at, parents[0] if parents and parents != [ARTIFICIAL_ROOT] else None)


def _clock(published: str) -> tuple[float, int]:
    """When the cascade began, and the seconds in a unit of its delays: citations have dates and count in days."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d|(1[7-9]|20)\d\d", published):
        return datetime.fromisoformat(f"{published}-01-01"[:10]).replace(tzinfo=UTC).timestamp(), 86400
    return float(published), 1
