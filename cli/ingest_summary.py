"""What `cassim ingest` prints."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

LISTED = 8


def print_ingest_summary(collection: dict[str, Any], console: Console) -> None:
    table = Table(show_header=False, box=None, pad_edge=False)
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, lines in _rows(collection):
        more = [f"and {len(lines) - LISTED:,} more"] if len(lines) > LISTED else []
        table.add_row(label, Text("\n".join(map(_printable, lines[:LISTED] + more)) or "none"))
    console.print(table)


def _rows(found: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    yield "Format", [", ".join(found["formats"])]
    yield "Messages", [f"{found['messages']:,}, {'with' if found['has_text'] else 'without'} text"]
    yield "Shares", [f"{found['shares']:,}, {'with' if found['has_parents'] else 'without'} parents"]
    yield "Users", [f"{found['users']:,}"]
    yield "Follows", [f"{found['follows']:,}"]
    yield "Time span", [_period(found["first_event"], found["last_event"])]
    yield "Collection", [_period(found["start"], found["end"])]
    yield "Outages", [_period(*outage) for outage in found["outages"]]
    yield "Cascade sizes", [", ".join(f"{name} {size:,}" for name, size in found["sizes"].items())]
    if reported := found["reported_retweets"]:
        captured = found["captured_retweets"]
        share = f"{captured:,} of the {reported:,} that the platform counts ({captured / reported:.1%})"
        yield "Retweets captured", [share, "sizes count captured shares"]
    if found["flawed"]:
        yield "History only", _counts(found["flawed"])
    skipped = _counts(found["skipped"])
    yield "Skipped", skipped[:LISTED]
    for first in range(LISTED, len(skipped), LISTED):
        yield "", skipped[first : first + LISTED]
    if found["ignored_files"]:
        yield "Ignored files", list(found["ignored_files"])
    yield "Suggested", [f"--observe {found['observe']} --horizon {found['horizon']}"]


def _counts(counts: dict[str, int]) -> list[str]:
    return [f"{count:,} {reason}" for reason, count in sorted(counts.items(), key=lambda item: -item[1])]


def _period(first: str, last: str) -> str:
    return " to ".join(f"{datetime.fromisoformat(moment):%Y-%m-%d %H:%M:%S}" for moment in (first, last)) + " UTC"


def _printable(line: str) -> str:
    """A file's name may hold a terminal's control codes."""
    return "".join(character if character.isprintable() else "?" for character in line)
