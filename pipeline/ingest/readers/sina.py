"""Sina Weibo (Zhang et al. 2013): `total.txt`, `root_content.txt` and `weibo_network.txt`."""

import re
from datetime import datetime

import numpy as np
import polars as pl

from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.readers.source import Source
from cassim.pipeline.ingest.readers.times import microseconds
from cassim.pipeline.tables import FOLLOWS, conform

ENCODING = "gb18030"
POST = re.compile(r"(\d+)\s+(\d{4}-\d\d-\d\d-\d\d:\d\d:\d\d)\s+(\d+)\s+\d+$")
MESSAGE_ID = re.compile(r"\d{10,}")
USERS_IN_BATCH = 20_000


def read_cascades(source: Source, parsed: Parsed) -> None:
    message = None
    for line, text in parsed.lines(source, ENCODING):
        try:
            if post := POST.match(text):
                message = None
                parsed.posts.append(line, post[1], post[3], _time(post[2]), None)
                message = post[1]
            elif message:
                cells, shared, message = text.split(), message, None
                for user, time in zip(cells[::2], cells[1::2], strict=True):
                    parsed.shares.append(line, shared, user, _time(time), None)
            else:
                parsed.reject(line, "reposts without their post")
        except ValueError:
            parsed.reject(line, "cut-off or broken item in a cascade")


def _time(text: str) -> int:
    if len(text) != len("2012-09-24-15:47:16"):
        raise ValueError("not a time")
    return microseconds(datetime.fromisoformat(f"{text}+08:00").timestamp())


def read_texts(source: Source, parsed: Parsed) -> None:
    message = None
    for _, text in parsed.lines(source, ENCODING):
        if MESSAGE_ID.fullmatch(text):
            message = text
        elif message:
            parsed.texts.append(message, text)
            message = None


def read_network(source: Source, parsed: Parsed) -> None:
    """The edges stay integers until they are streamed out: there are 308 million."""
    batch: list[np.ndarray] = []

    def flush() -> None:
        if batch:
            edges = pl.DataFrame(np.concatenate(batch), schema=["follower_id", "followee_id"], orient="row")
            parsed.follows.append(conform(edges.lazy(), FOLLOWS))
            batch.clear()

    for line, text in parsed.lines(source):
        cells = text.split()
        if line == 1 and len(cells) == 2 and cells[1] != "0":  # the counts of nodes and edges
            continue
        try:
            batch.append(_edges(np.array(cells, dtype=np.uint64)))
        except (ValueError, OverflowError):
            parsed.reject(line, "not a user with a list of followees")
        if len(batch) >= USERS_IN_BATCH:
            flush()
    flush()


def _edges(numbers: np.ndarray) -> np.ndarray:
    if len(numbers) < 2 or len(numbers) != 2 + 2 * int(numbers[1]):
        raise ValueError("not as many followees as stated")
    followees, mutual = numbers[2::2], numbers[3::2] == 1
    edges = np.column_stack([np.full_like(followees, numbers[0]), followees])
    return np.concatenate([edges, edges[mutual, ::-1]]).astype(np.uint32 if numbers.max() < 2**32 else np.uint64)
