"""Citation data, from AMiner and the ACL Anthology Network. A cascade is a paper's authors and those who cite it."""

import html
import re
from collections.abc import Iterable, Iterator

import polars as pl

from cassim.pipeline.ingest.readers.clocks import FIRST_YEAR, latest_possible
from cassim.pipeline.ingest.readers.parsed import IN_FUTURE, Parsed
from cassim.pipeline.ingest.readers.source import Source

AAN_FIELD = re.compile(r"(\w+)\s*=\s*\{(.*)")
AAN_CITATION = re.compile(r"\s*([A-Z]\d\d-\d{4}[a-z]?)\s*(?:==>|,)\s*([A-Z]\d\d-\d{4}[a-z]?)\s*$")
# An entity ends in the semicolon that also separates names, so the release has torn some names in two after one.
AAN_TORN_NAME = re.compile(r"(?:^|(?<=; ))(&\w+;); |(&\w+;); (?=[a-z ]+(?:;|$))")
AMINER_FIELD = re.compile(r"#(index|year|conf|citation|arnetid|[*@tco%!])\s*(.*)")
COMMA_BETWEEN_NAMES = re.compile(r",(?!\s*(?:[JS]r\.?|II|III|IV)\s*(?:,|$))")  # not that of "Henry Ware, Jr."
BETWEEN = "\0"  # a paper's authors, and its references, are joined: polars takes Python's lists slowly


def read_aan_papers(source: Source, parsed: Parsed) -> None:
    for line, fields in _records(source.lines("cp1252"), AAN_FIELD, "id", "}"):
        value = {name: values[0] for name, values in fields.items()}
        names = AAN_TORN_NAME.sub(r"\1\2 ", value.get("author", ""))
        authors = html.unescape(names).split(";")
        parsed.records += 1
        add_paper(parsed, line, value.get("id"), authors, value.get("year", ""), value.get("title"))


def read_aan_citations(source: Source, parsed: Parsed) -> None:
    for line, text in parsed.lines(source):
        if pair := AAN_CITATION.match(text):
            parsed.citations.append(line, *pair.groups())
        else:
            parsed.reject(line, "not a pair of paper ids")


def read_aminer(source: Source, parsed: Parsed) -> None:
    for line, fields in _records(source.lines(), AMINER_FIELD, "*"):
        value = {name: values[0] for name, values in fields.items()}
        names, year = html.unescape(value.get("@", "")), value.get("t") or value.get("year", "")
        semicolons = ";" in names or "o" in fields  # the release with affiliations has no other separator
        authors = names.split(";") if semicolons else COMMA_BETWEEN_NAMES.split(names)
        parsed.records += 1
        add_paper(parsed, line, value.get("index"), authors, year, value.get("*"), filter(None, fields.get("%", ())))


def _records(
    lines: Iterator[tuple[int, str]], field: re.Pattern[str], once: str, closer: str = ""
) -> Iterator[tuple[int, dict[str, list[str]]]]:
    """Records end at a blank line, or where the field that each has `once` comes again."""
    first = 0
    fields: dict[str, list[str]] = {}
    last: list[str] = []
    for line, text in lines:
        match = field.match(text.strip())
        if fields and (not text.strip() or (match and match[1] == once and once in fields)):
            yield first, fields
            fields = {}
        if match:
            first = first if fields else line
            last = fields.setdefault(match[1], [])
            last.append(match[2].removesuffix(closer))
        elif fields:
            last[-1] += " " + text.strip().removesuffix(closer)
    if fields:
        yield first, fields


def add_paper(
    parsed: Parsed,
    line: int,
    paper: str | None,
    names: list[str],
    year: str,
    title: str | None,
    cited: Iterable[str] = (),
) -> None:
    if references := BETWEEN.join(cited):
        parsed.citations.append(line, paper, references)
    authors, number = BETWEEN.join(filter(str.strip, names)), int(year) if year.isdecimal() else 0
    if not paper:
        parsed.reject(line, "no paper id")
    elif number > latest_possible().year:
        parsed.reject(line, IN_FUTURE)
    elif authors and number >= FIRST_YEAR:
        parsed.papers.append(paper, authors, number, title)
    else:
        parsed.skipped["paper without authors or year"] += 1


def resolve_papers(parsed: Parsed) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The first author posts; the other authors, and the authors of each citing paper, share."""
    papers = parsed.papers.take().unique("message_id", keep="first", maintain_order=True)
    authors = (
        pl.col("authors").str.replace_all(r"\s+", " ").str.replace_all(f" ?{BETWEEN} ?", BETWEEN).str.strip_chars()
    )
    papers = papers.with_columns(authors.str.split(BETWEEN), at=pl.datetime(pl.col("year"), 1, 1, time_zone="UTC"))
    posts = papers.select("message_id", "text", author_id=pl.col("authors").list.first(), posted_at="at")
    coauthors = papers.select("message_id", user_id=pl.col("authors").list.slice(1), shared_at="at")
    citations = parsed.citations.take().with_columns(pl.col("message_id").str.split(BETWEEN)).explode("message_id")
    citers = citations.join(
        papers.select(citing="message_id", user_id="authors", shared_at="at"), on="citing", maintain_order="left"
    )
    parsed.skipped["citation by an unknown paper"] += len(citations) - len(citers)
    shares = pl.concat([coauthors, citers.drop("citing")], how="diagonal").filter(pl.col("user_id").list.len() > 0)
    return posts, shares.explode("user_id")
