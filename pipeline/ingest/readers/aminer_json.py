"""AMiner's citation networks from version 10 on: a JSON object for each paper, in files of up to 17 GB."""

import re
from collections.abc import Iterator
from itertools import chain

import msgspec

from cassim.pipeline.ingest.readers.json_records import json_records
from cassim.pipeline.ingest.readers.papers import add_paper
from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.readers.source import Source

Id = str | int | None
OPENS = re.compile(r'[,\[]?\s*\{\s*("|$)')
MONGO_NUMBER = re.compile(rb'(?<=" : )Number(?:Int|Long)\((-?\d+)\)')  # version 13 is a dump from MongoDB's shell
FIELDS = ("_?id", "title", "authors", "n_citation|references")
BETWEEN = b"[],\r\n\t \xef\xbb\xbf"  # what may lie around a paper, a BOM included


class Author(msgspec.Struct, gc=False):
    name: str | None = None
    id: Id = None
    mongo_id: Id = msgspec.field(default=None, name="_id")


class Paper(msgspec.Struct, gc=False):
    id: Id = None
    mongo_id: Id = msgspec.field(default=None, name="_id")
    title: str | None = None
    year: int | float | str | None = None
    authors: list[Author | str] | None = None
    references: list[str | int] | None = None


def recognises(source: Source) -> bool:
    """By its text, since some releases are not valid JSON, and too large to be read as one document."""
    if not any(map(OPENS.match, source.head[:2])):
        return False
    head = "".join(source.head)
    is_dump = '"_id"' in head and '"year" : NumberInt(' in head  # whose first lines may show little else
    return is_dump or ('"year"' in head and all(re.search(rf'"({field})"\s*:', head) for field in FIELDS))


def read(source: Source, parsed: Parsed) -> None:
    names: dict[str, str] = {}
    for line, paper in _papers(source, parsed):
        authors = []
        for author in paper.authors or ():
            if isinstance(author, str):
                authors.append(author)
            elif known_as := author.id or author.mongo_id:  # which tells namesakes apart
                authors.append(str(known_as))
                names[authors[-1]] = author.name or ""
            else:
                authors.append(author.name or "")
        own = paper.mongo_id if paper.id is None else paper.id
        cited = map(str, paper.references or ())
        add_paper(
            parsed,
            line,
            None if own is None else str(own),
            authors,
            str(paper.year).removesuffix(".0"),
            paper.title,
            cited,
        )
    for user, name in names.items():
        parsed.user_details.append(user, None, name or None, None, None)


def _papers(source: Source, parsed: Parsed) -> Iterator[tuple[int, Paper]]:
    is_dump = "NumberInt(" in "".join(source.head)
    if not is_dump and not (source.head[0] == "[" and source.head[1].startswith("{")):
        yield from json_records(source, parsed, Paper)  # a paper to a line, or saved again in another way
        return
    decode = msgspec.json.Decoder(Paper).decode
    for line, text in _objects(source):
        parsed.records += 1
        try:
            yield line, decode(MONGO_NUMBER.sub(rb"\1", text) if is_dump else text)
        except (msgspec.DecodeError, UnicodeDecodeError):
            parsed.reject(line, "broken or cut-off JSON")


def _objects(source: Source) -> Iterator[tuple[int, bytes]]:
    """In the releases that are one array, a paper begins at the start of a line, and no object within it does."""
    first, lines = 1, list[bytes]()
    for number, line in chain(source.byte_lines(), [(0, b"{")]):
        if line.startswith((b"{", b",{", b"[{")):
            if text := b"".join(lines).strip(BETWEEN):
                yield first, text
            first, lines = number, []
        lines.append(line)
