"""Twitter2012 (Weng et al. 2013): a cascade is a hashtag's users, and the first of them is its author."""

import re

from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.readers.source import Source
from cassim.pipeline.ingest.readers.times import microseconds

# A hashtag is never a bare number, which tells these lines from MS-HGAT's.
LINE = re.compile(r"(?!\d+ )[^\s,]+ \d{10},\d+(?:,\d+)?(?: |$)")
ITEM = re.compile(r"([1-8]\d{9}),(\d+)(?:,(\d+))?")
MENTIONS = "timeline_tag_men"  # laid out like the retweets, but its second user was addressed, and is no source


def read_timeline(source: Source, parsed: Parsed) -> None:
    is_mentions = source.stem == MENTIONS
    for line, text in parsed.lines(source):
        hashtag, *items = text.split()
        uses = [use for item in items if (use := ITEM.fullmatch(item))]
        for use in uses:
            parsed.adoptions.append(line, hashtag, use[2], microseconds(int(use[1])), None if is_mentions else use[3])
        parsed.texts.append(hashtag, hashtag)
        if len(uses) < len(items) or not uses:
            parsed.reject(line, "cut-off or broken item in a cascade")


def read_friends(source: Source, parsed: Parsed) -> None:
    for line, text in parsed.lines(source):
        pair = text.split()
        if len(pair) == 2:
            parsed.edges.append(*pair, None, None)
            parsed.edges.append(*reversed(pair), None, None)
        else:
            parsed.reject(line, "not a pair of users")
