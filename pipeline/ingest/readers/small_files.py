"""Small CSV files with the same header, read as one: each costs as much to set up as thousands of rows do to read."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate

import polars as pl

from cassim.pipeline.ingest.readers.columns import table_named
from cassim.pipeline.ingest.readers.json_records import is_json
from cassim.pipeline.ingest.readers.options import ReadOptions
from cassim.pipeline.ingest.readers.plain import table_header
from cassim.pipeline.ingest.readers.source import BLOCK, Source, is_utf8
from cassim.pipeline.ingest.readers.unrelated import is_named_as_no_data

MAX_JOINED = 2**26  # bytes

Part = tuple[Source, pl.DataFrame | None]  # if joined: each `file`, and the line `before` its first row


def with_small_ones_joined(sources: Iterable[Source], options: ReadOptions) -> Iterator[Part]:
    waiting: dict[tuple[str | None, bytes], list[Source]] = {}
    size = 0
    for source in sources:
        if small := not is_named_as_no_data(source) and _is_small_and_sound(source.start):
            waiting.setdefault((table_named(source.stem), _first_line(source)), []).append(source)
            size += len(source.start)
        if not small or size > MAX_JOINED:
            yield from (part for alike in waiting.values() for part in _joined(alike, options))
            waiting, size = {}, 0
        if not small:
            yield source, None
    yield from (part for alike in waiting.values() for part in _joined(alike, options))


def _first_line(source: Source) -> bytes:
    return source.start[: source.start.find(b"\n") + 1]


def _is_small_and_sound(text: bytes) -> bool:
    """An open quotation mark, or another encoding or line end, would reach into the next file."""
    if len(text) >= BLOCK or text.startswith((b"{", b"[")) or b"\n" not in text:
        return False
    is_closed = b'"' not in text or text.count(b'"') % 2 == 0
    return is_utf8(text) and is_closed and (b"\r" not in text or text.count(b"\r") == text.count(b"\r\n"))


def _joined(sources: list[Source], options: ReadOptions) -> Iterator[Part]:
    header = table_header(sources[0], options) if len(sources) > 1 and not is_json(sources[0]) else None
    if not header or header.line != 1:
        yield from ((source, None) for source in sources)
        return
    first, bodies, names = _first_line(sources[0]), [], []
    for source in sources:
        body = source.start[len(first) :]
        unended = body[body.rfind(b"\n") + 1 :]
        if unended and unended.count(header.separator.encode()) < len(header.names) - 1:
            yield source, None  # cut off, which shows only at a file's end
        else:
            bodies.append(body + b"\n" if unended else body)
            names.append(source.name)
    if names:
        before = list(accumulate((body.count(b"\n") for body in bodies[:-1]), initial=1))
        whole = replace(sources[0], name=f"{names[0]} and the files like it", content=b"".join([first, *bodies]))
        yield whole, pl.DataFrame({"file": names, "before": before})
