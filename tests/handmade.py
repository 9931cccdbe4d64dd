"""Tiny data sets, written out by hand."""

from datetime import UTC, datetime, timedelta

import polars as pl

from cassim.pipeline.ingest.frames import Frames
from cassim.pipeline.ingest.reading import ingest_frames
from cassim.pipeline.tables import FOLLOWS, SHARES

START = datetime(2022, 1, 1, tzinfo=UTC)


def minute(count):
    return START + timedelta(minutes=count)


def frames(cascades, follows=()):
    """From {message: [(user, minute, parent), ...]}, the author first, and (follower, followee, minute) rows.

    Parents and the minutes of follows are optional.
    """
    posts = [(message, events[0][0], minute(events[0][1])) for message, events in cascades.items()]
    shares = [
        (message, user, minute(at), *(parent or [None]))
        for message, events in cascades.items()
        for user, at, *parent in events[1:]
    ]
    edges = [(follower, followee, minute(at[0]) if at else None) for follower, followee, *at in follows]
    return Frames(
        pl.DataFrame(posts, ["message_id", "author_id", "posted_at"], orient="row"),
        pl.DataFrame(shares, dict(list(SHARES.items())[:4]), orient="row"),
        pl.DataFrame(edges, FOLLOWS, orient="row"),
    )


def tables(cascades, follows=(), **settings):
    return ingest_frames(*frames(cascades, follows), **settings)
