"""A table of results, as numbers, Markdown and LaTeX."""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from cassim.pipeline.report.labels import MISSING, decimal, shorten, whole
from cassim.pipeline.study.results import Difference, Mean

Cell = str | int | float | Mean | Difference | None
Row = dict[str, Cell]
NOTE = "note"
LONGEST_TEXT = 1000
LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "--": "-{}-",  # or the start of a flag would become a dash
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
    "·": r"$\cdot$",
    MISSING: "--",
}


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    rows: list[Row]

    @property
    def header(self) -> list[str]:
        """The columns that hold anything, with the note last."""
        filled = {name for row in self.rows for name, cell in row.items() if cell is not None}
        names = dict.fromkeys(name for row in self.rows for name in row if name in filled)
        return sorted(names, key=lambda name: name == NOTE)

    @property
    def is_text(self) -> list[bool]:
        return [any(isinstance(row.get(name), str) for row in self.rows) for name in self.header]

    @property
    def cells(self) -> list[list[str]]:
        header = self.header
        return [[show(row.get(name) or "" if name == NOTE else row.get(name)) for name in header] for row in self.rows]

    def numbers(self) -> pl.DataFrame:
        """A mean's spread and a difference's interval get columns of their own."""
        columns: dict[str, list[Any]] = {}
        for name in self.header:
            cells = [row.get(name) for row in self.rows]
            parts = next((cell._fields for cell in cells if isinstance(cell, tuple)), None)
            for part in parts or ():
                columns[name if part == "value" else f"{name} {part}"] = [getattr(cell, part, None) for cell in cells]
            columns.setdefault(name, cells)
        return pl.DataFrame(columns).cast({pl.Null: pl.Float64})

    def markdown(self, source: str) -> str:
        header, *rows = ([*map(escape_markdown, line)] for line in (self.header, *self.cells))
        rule = [":--" if is_text else "--:" for is_text in self.is_text]
        lines = [f"| {' | '.join(line)} |" for line in (header, rule, *rows)]
        return "\n".join([f"### {self.title}", "", escape_markdown(f"{self.caption} {source}."), "", *lines, ""])

    def latex(self, source: str) -> str:
        """For the booktabs and longtable packages."""
        header, *rows = (" & ".join(map(escape_latex, line)) + r" \\" for line in (self.header, *self.cells))
        kinds = zip(self.header, self.is_text, strict=True)
        columns = "".join("p{4cm}" if name == NOTE else "l" if is_text else "r" for name, is_text in kinds)
        caption = escape_latex(f"{self.title}. {self.caption} {source}.")
        opening = [rf"\begin{{longtable}}{{{columns}}}", rf"\caption{{{caption}}} \\", r"\toprule", header, r"\midrule"]
        return "\n".join([*opening, *rows, r"\bottomrule", r"\end{longtable}", ""])


def show(cell: Cell) -> str:
    match cell:
        case Mean(value, sd):
            return decimal(value) if sd is None else f"{decimal(value)} ± {decimal(round(sd, 6))}"
        case Difference(value, low, high):
            return f"{value:+.3f} ({low:+.3f} to {high:+.3f}){'*' if low > 0 or high < 0 else ''}"
        case str():
            return shorten(cell, LONGEST_TEXT)
        case int():
            return whole(cell)
        case float() if cell >= 10:
            return f"{cell:,.1f}"
    return decimal(cell)


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", text)


def escape_latex(text: str) -> str:
    return re.sub("|".join(map(re.escape, LATEX)), lambda match: LATEX[match[0]], text)
