"""The fields that look like a repost's but that no reader uses: the likely reason why data seems to have no shares."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from cassim.pipeline.ingest.readers.columns import known_names, simplified
from cassim.pipeline.ingest.readers.delimited import headers
from cassim.pipeline.ingest.readers.json_records import is_json, json_records
from cassim.pipeline.ingest.readers.options import ReadOptions
from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.readers.plain import PARQUET
from cassim.pipeline.ingest.readers.source import Source
from cassim.pipeline.ingest.readers.unrelated import is_named_as_no_data
from cassim.pipeline.storage.remote import fetched

REPOST = re.compile(r"(?i)retweet|repost|reblog|renote|share|boost|forward|fwd|quote|origin|referenc|^rt[\W_]|_rt$")
COUNT = re.compile(r"(?i)count$|^(n|num)_")
READ = re.compile(r"(retweeted|quoted)_(status|user_id).*|referenced_tweets(\..*)?|reblog(ged)?|quote(_approval)?")
FILES, RECORDS, LEVELS = 20, 1000, 2  # how far to look


def unused_repost_fields(files: list[Path], options: ReadOptions) -> list[str]:
    sources = (Source(fetched(file), file.name) for file in files[:FILES])
    names = {name for source in sources if not is_named_as_no_data(source) for name in _names(source, options)}
    known = known_names(options.columns)
    unused = (name for name in names if simplified(name) not in known and not READ.fullmatch(name))
    return sorted(name for name in unused if REPOST.search(name) and not COUNT.search(name))


def _names(source: Source, options: ReadOptions) -> list[str]:
    if source.magic.startswith(PARQUET):
        return list(pl.read_parquet_schema(source.path))
    if is_json(source):
        records = islice(json_records(source, Parsed(options), dict), RECORDS)
        return [key for _, record in records for key in _filled_keys(record, LEVELS)]
    known = known_names(options.columns)
    return next((header.names for header in headers(source) if not known.isdisjoint(map(simplified, header.names))), [])


def _filled_keys(value: Any, levels: int) -> Iterator[str]:
    for item in value if isinstance(value, list) else [value]:
        if levels and isinstance(item, dict):
            for key, inner in item.items():
                yield from [key, *_filled_keys(inner, levels - 1)] if inner else []
