"""The Twitter15 and Twitter16 trees of Ma, Gao and Wong (2017): a file of edges for each source tweet."""

import re

from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.readers.snowflake import snowflake_seconds
from cassim.pipeline.ingest.readers.source import Source
from cassim.pipeline.ingest.readers.times import microseconds

NODE = r"\['([^']+)', *'([^']+)', *'(-?\d{1,8}(?:\.\d+)?)'\]"
EDGE = re.compile(f"{NODE} *-> *{NODE}$")


def read_tree(source: Source, parsed: Parsed) -> None:
    edges = []
    for line, text in parsed.lines(source):
        if edge := EDGE.match(text):
            edges.append((line, edge[1], edge[4], edge[5], float(edge[6]) * 60))
        else:
            parsed.reject(line, "not an edge of a tree")
    root = next((edge for edge in edges if edge[1] == "ROOT"), None)
    # Delays count from the tweet that names the file, even where ROOT points to an earlier one.
    named = snowflake_seconds(source.stem)
    zero = named or (root and (posted := snowflake_seconds(root[3])) and posted - root[4])
    if not root or not zero or zero > 4e9:
        for line, *_ in edges:
            parsed.reject(line, "tree without a ROOT tweet that has a time")
        return
    message = source.stem if named else root[3]
    parsed.posts.append(root[0], message, root[2], microseconds(zero + root[4]), None)
    for line, parent, user, _, delay in edges:
        if parent != "ROOT":
            parsed.shares.append(line, message, user, microseconds(zero + delay), parent)


def read_texts(source: Source, parsed: Parsed) -> None:
    for line, text in parsed.lines(source):
        message, _, content = text.partition("\t")
        if message.isdecimal():
            parsed.texts.append(message, content)
        else:
            parsed.reject(line, "not a tweet's id and text")
