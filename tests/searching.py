"""Searching a folder as someone would who wants to find a person in it."""

import base64
import html
import re

import polars as pl


def readable(path):
    """A file's bytes, and what they hold in compressed or encoded form."""
    content = path.read_bytes()
    if path.suffix == ".parquet":
        table = pl.read_parquet(path)
        content += str(
            table.select(pl.selectors.exclude(pl.selectors.float(), pl.selectors.array(), "delay")).rows()
        ).encode()
    if path.suffix in (".html", ".db"):
        images = re.findall(rb"base64,((?:[A-Za-z0-9+/]{4})+)", content)
        content += b"".join(map(base64.b64decode, images)) + html.unescape(content.decode(errors="ignore")).encode()
    return content


def traces(folder, *wanted):
    """The files in which any of these strings stands."""
    pattern = re.compile(b"|".join(re.escape(each.encode()) for each in wanted))
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return [str(path.relative_to(folder)) for path in files if pattern.search(readable(path))]
