"""CSV and TSV as people save them: any common separator, titles above the header, empty and broken rows."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import polars as pl

from cassim.pipeline.ingest.readers.parsed import BATCH, Parsed
from cassim.pipeline.ingest.readers.source import HEAD_LINES, HEAD_WIDTH, MAX_LINE, Source

SEPARATORS = ",;\t|"
NOT_UTF8 = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]


def headers(source: Source) -> Iterator[Header]:
    """Every way to read one of the first lines as a header."""
    for number, line in islice(source.lines(), HEAD_LINES):
        for separator in SEPARATORS:
            if separator in line:
                cells = next(csv.reader([line[: 8 * HEAD_WIDTH]], delimiter=separator, skipinitialspace=True))
                yield Header(number, separator, [cell.strip() for cell in cells])


def find_header(source: Source, accept: Callable[[list[str]], object]) -> Header | None:
    return next((header for header in headers(source) if accept(header.names)), None)


def read_columns(source: Source, parsed: Parsed, header: Header, wanted: list[str]) -> pl.DataFrame:
    """The wanted columns as strings, and `line`, which holds the rows' line numbers."""
    places = [header.names.index(name) for name in wanted]
    schema = {"line": pl.Int64, **{f"column {place}": pl.String for place in places}}
    rows = ((number, *[cells[place] or None for place in places]) for number, cells in _rows(source, parsed, header))
    frames = [pl.DataFrame(schema=schema)]
    while batch := list(islice(rows, BATCH)):
        frames.append(pl.DataFrame(batch, schema=schema, orient="row"))
    return pl.concat(frames).rename({f"column {place}": header.names[place] for place in places})


def _rows(source: Source, parsed: Parsed, header: Header) -> Iterator[tuple[int, list[str]]]:
    width = len(header.names)
    named = max(place for place, name in enumerate(header.names) if name) + 1
    for number, cells, ended in _split(source, header):
        content = "".join(cells or "")
        if cells is not None and (not content.strip() or cells == header.names):
            continue
        parsed.records += 1
        if cells is None:
            parsed.reject(number, "a quotation mark is not closed")
        elif not content.isascii() and NOT_UTF8.search(content):
            parsed.reject(number, "not UTF-8 text (save the file as CSV UTF-8)")
        elif len(cells) > width and "".join(cells[width:]).strip():
            parsed.reject(number, "more cells than the header has")
        elif len(cells) < named and not ended:
            parsed.reject(number, "cut-off row")
        else:
            yield number, cells + [""] * (width - len(cells))


def _split(source: Source, header: Header) -> Iterator[tuple[int, list[str] | None, bool]]:
    """Each row's first line, its cells (None if broken) and whether a line end follows it."""
    csv.field_size_limit(MAX_LINE)
    lines = islice(source.lines(errors="surrogateescape"), header.line, None)
    again: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        while item := (again.popleft() if again else next(lines, None)):
            taken.append(item)
            yield item[1].rstrip(" \r\n") + "\n" if item[1].endswith((" \n", " \r\n")) else item[1]

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=header.separator, skipinitialspace=True, strict=True):
                yield taken[0][0], cells, taken[-1][1].endswith(("\n", "\r"))
                taken.clear()
            return
        except csv.Error:
            # An open quotation mark swallows the lines after it: give those back.
            (number, line), *swallowed = taken
            again.extendleft(reversed(swallowed))
            taken.clear()
            unquoted = line.rstrip("\r\n").split("\t")  # TSV is often written without any quoting
            yield number, unquoted if header.separator == "\t" and len(unquoted) == len(header.names) else None, True
