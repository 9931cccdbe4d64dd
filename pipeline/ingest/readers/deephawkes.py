"""The `dataset.txt` of DeepHawkes and CasFlow: id, root, time, count and the paths of one cascade to a line."""

import re

import polars as pl

from cassim.pipeline.ingest.readers.delays import ARTIFICIAL_ROOT, add_delayed
from cassim.pipeline.ingest.readers.parsed import Parsed, Rows
from cassim.pipeline.ingest.readers.source import Source

LINE = re.compile(r"[^\t]+\t[^\t]+\t[\d.-]+\t\d+\t[^\s:]+:[\d.]+(?: [^\t]*)?$")
CASCADES = {"line": pl.Int64, "message_id": pl.String, "author_id": pl.String, "posted": pl.String}
STEPS = {"line": pl.Int64, "user_id": pl.String, "delay": pl.Float64, "parent_id": pl.String}


def read(source: Source, parsed: Parsed) -> None:
    cascades, steps = Rows(CASCADES), Rows(STEPS)
    for line, text in parsed.lines(source):
        try:
            message, root, posted, _, *paths = text.split()
            timed = [(users.split("/"), float(delay)) for users, _, delay in (path.rpartition(":") for path in paths)]
        except ValueError:
            parsed.reject(line, "not a cascade of id, root, time, count and paths")
            continue
        cascades.append(line, message, root, posted)
        for (*parents, user), delay in timed:
            if user != ARTIFICIAL_ROOT and (parents or user != root):
                steps.append(line, user, delay, parents[-1] if parents else None)
    add_delayed(parsed, cascades.take(), steps.take(), on="line")
