"""Twitter2012 (Weng et al. 2013): a cascade is a hashtag's users, and the first of them is its author."""

import re

from cassim.pipeline.read.found import Found
from cassim.pipeline.read.source import Source
from cassim.pipeline.read.times import microseconds

# A hashtag is never a bare number, which tells these lines from MS-HGAT's.
LINE = re.compile(r"(?!\d+ )[^\s,]+ \d{10},\d+(?:,\d+)?(?: |$)")
ITEM = re.compile(r"([1-8]\d{9}),(\d+)(?:,(\d+))?")


def read_timeline(source: Source, found: Found) -> None:
    for line, text in found.lines(source):
        hashtag, *items = text.split()
        uses = [use for item in items if (use := ITEM.fullmatch(item))]
        for use in uses:
            found.adoptions.append(line, hashtag, use[2], microseconds(int(use[1])), use[3])
        found.texts.append(hashtag, hashtag)
        if len(uses) < len(items) or not uses:
            found.reject(line, "cut-off or broken item in a cascade")


def read_friends(source: Source, found: Found) -> None:
    for line, text in found.lines(source):
        pair = text.split()
        if len(pair) == 2:
            found.edges.append(*pair, None, None)
            found.edges.append(*reversed(pair), None, None)
        else:
            found.reject(line, "not a pair of users")
