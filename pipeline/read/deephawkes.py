"""The `dataset.txt` of DeepHawkes and CasFlow: id, root, time, count and the paths of one cascade to a line."""

import re
from datetime import UTC, datetime

from cassim.pipeline.read.found import Found
from cassim.pipeline.read.source import Source
from cassim.pipeline.read.times import microseconds

LINE = re.compile(r"[^\t]+\t[^\t]+\t[\d.-]+\t\d+\t[^\s:]+:[\d.]+(?: [^\t]*)?$")
ARTIFICIAL_ROOT = "-1"


def read(source: Source, found: Found) -> None:
    for line, text in found.lines(source):
        try:
            message, root, published, _, *paths = text.split()
            zero, unit = _clock(published)
            posted_at = microseconds(zero)
            steps = [(users.split("/"), float(delay)) for users, _, delay in (path.rpartition(":") for path in paths)]
            shares = [(users[-1], microseconds(zero + delay * unit), users[-2:-1]) for users, delay in steps]
        except ValueError:
            found.reject(line, "not a cascade of id, root, time, count and paths")
            continue
        if root != ARTIFICIAL_ROOT:
            found.posts.append(line, message, root, posted_at, None)
        table = found.adoptions if root == ARTIFICIAL_ROOT else found.shares
        for user, at, parents in shares:
            if user != ARTIFICIAL_ROOT and (parents or user != root):
                table.append(line, message, user, at, parents[0] if parents and parents != [ARTIFICIAL_ROOT] else None)


def _clock(published: str) -> tuple[float, int]:
    """When the cascade began, and the seconds in a unit of its delays: citations have dates and count in days."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d|(1[7-9]|20)\d\d", published):
        return datetime.fromisoformat(f"{published}-01-01"[:10]).replace(tzinfo=UTC).timestamp(), 86400
    return float(published), 1
