"""CSV and TSV as people save them: any common separator, titles above the header, empty and broken rows."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import polars as pl

from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.readers.source import BAD_BYTE, BLOCK, HEAD_LINES, HEAD_WIDTH, MAX_LINE, Source

SEPARATORS = ",;\t|"
OPEN_QUOTE = r'"(?:[^"]|"")*'
LINE_END = r"\r\n|\r|\n"
csv.field_size_limit(MAX_LINE)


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
                yield Header(number, separator, _names(line, separator))


def positions(source: Source) -> Header:
    """For a table without a header: its columns are #1, #2 and so on."""
    first = next(line for _, line in source.lines() if line.strip()).rstrip(" \r\n")
    separator = max(SEPARATORS, key=lambda each: len(_names(first, each)))
    separator = separator if separator in first else " "
    return Header(0, separator, [f"#{place + 1}" for place in range(len(_names(first, separator)))])


def _names(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[: 8 * HEAD_WIDTH]], delimiter=separator, skipinitialspace=True))
    return ["line_given" if cell.strip() == "line" else cell.strip() for cell in cells]  # `line` is ours


def find_header(source: Source, accept: Callable[[list[str]], object]) -> Header | None:
    return next((header for header in headers(source) if accept(header.names)), None)


def read_columns(source: Source, parsed: Parsed, header: Header, wanted: list[str]) -> pl.DataFrame:
    """The wanted columns as strings, and `line`, which holds the rows' line numbers."""
    names, frames = {str(header.names.index(name)): name for name in wanted}, []
    every = dict.fromkeys(map(str, range(len(header.names))), pl.String)
    read = partial(pl.scan_csv, has_header=False, separator=header.separator, schema=every, null_values="")
    for rows in _rows(source, header):
        regular, others = rows.filter("regular"), rows.remove("regular").select("line", "text")
        text = regular["text"].str.join("").cast(pl.Binary).item()
        cells = read(text, raise_if_empty=False).select(*names).collect().insert_column(0, regular["line"])
        mended = ((line, _cells(text, line, header, parsed)) for line, text in others.rows())
        if picked := [(line, *[row[int(place)] or None for place in names]) for line, row in mended if row]:
            cells = pl.concat([cells, pl.DataFrame(picked, cells.schema, orient="row")]).sort("line")
        frames.append(cells)
    is_header = pl.all_horizontal(pl.col(place) == name for place, name in names.items())  # repeated
    table = pl.concat(frames).remove(is_header | pl.all_horizontal(pl.col(*names).is_null()))
    parsed.records += len(table)
    return table.rename(names)


def _rows(source: Source, header: Header) -> Iterator[pl.DataFrame]:
    """Each row's text and first line, and whether it is so regular that polars reads it right."""
    mark, text, line, rest = f"[{header.separator}]", pl.col("text"), 1, ""
    strict = rf'(?:{OPEN_QUOTE}"|(?:[^" {mark}\r\n][^"{mark}\r\n]*)?)'
    regular = text.str.contains(rf"^(?:{strict}{mark}){{{len(header.names) - 1}}}{strict}\r?\n$")
    regular &= ~text.str.contains(BAD_BYTE, literal=True)
    cell = rf' *(?:{OPEN_QUOTE}"|(?:[^" {mark}\r\n][^{mark}\r\n]*)?)'
    outside_quotes = text.str.count_matches('"', literal=True).cum_sum().shift(fill_value=0) % 2 == 0
    for block, more in source.blocks():
        whole = rest + block if rest else block
        rows = whole.str.split("\n", inclusive=True).item().to_frame("text")
        if not (starts := rows.select(row=outside_quotes)["row"]).all():
            rows = rows.group_by(starts.cum_sum(), maintain_order=True).agg(text.str.join(""))
        rows = rows.select(text, regular=regular)
        if not rows["regular"].head(-1 if more and len(rest) < BLOCK else len(rows)).all():
            # A line that begins no sound row is a row by itself, so an open quotation mark swallows no others.
            unfinished = rf"| *{OPEN_QUOTE}\z" if more and len(rest) < MAX_LINE else ""
            row = rf"(?:{cell}{mark})*(?:{cell} *(?:{LINE_END}|\z){unfinished})|[^\r\n]*(?:{LINE_END}|\z)"
            rows = whole.str.extract_all(row).item().to_frame("text").with_columns(regular=regular)
        rows, rest = (rows[:-1], rows["text"][-1]) if more and not rows["regular"][-1] else (rows, "")
        heights = rows["text"].str.count_matches(LINE_END).cast(pl.Int64)
        yield rows.with_columns(line=line + heights.cum_sum() - heights).filter(pl.col("line") > header.line)
        line += int(heights.sum())


def _cells(text: str, line: int, header: Header, parsed: Parsed) -> list[str] | None:
    """Those of an irregular row, unless it is empty or broken."""
    row, width = text.rstrip(" \r\n"), len(header.names)
    named = max(place for place, name in enumerate(header.names) if name) + 1
    try:
        cells, closed = next(csv.reader([row], delimiter=header.separator, skipinitialspace=True, strict=True)), True
    except csv.Error:  # TSV is often written without any quoting
        cells = text.rstrip("\r\n").split(header.separator)
        closed = header.separator == "\t" and len(cells) == width
    faults = {
        "a quotation mark is not closed": not closed,
        "not UTF-8 text (save the file as CSV UTF-8)": BAD_BYTE in row,
        "more cells than the header has": "".join(cells[width:]).strip(),
        "cut-off row": len(cells) < named and not text.endswith(("\n", "\r")),
    }
    if not "".join(cells).strip():
        return None
    if reason := next(filter(faults.get, faults), None):
        parsed.records += 1
        parsed.reject(line, reason)
    return None if reason else (cells + [""] * width)[:width]
