"""Recognising a file's format from its content, and handing it to that format's reader."""

from itertools import islice
from pathlib import Path

from cassim.pipeline.read import plain, twitter_v1
from cassim.pipeline.read.found import Found
from cassim.pipeline.read.json_records import is_json, json_records
from cassim.pipeline.read.source import Source, UnrecognisedError


def read_files(files: list[Path], format: str, found: Found) -> None:
    for path in files:
        source = Source(path, path.name)
        found.begin(source.name)
        v1 = (
            not source.magic.startswith(b"PAR1")
            and is_json(source)
            and any(twitter_v1.matches(r) for _, r in islice(json_records(source, Found(found.options), dict), 20))
        )
        try:
            (twitter_v1 if v1 else plain).read(source, found)
            found.formats.add("twitter-v1" if v1 else "plain")
        except UnrecognisedError as error:
            found.ignored[source.name] = str(error)
