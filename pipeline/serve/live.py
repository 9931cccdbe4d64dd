"""Live messages as cases for a stored version: how old each is, and what of it has been seen."""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from cassim.model.cascades import Cascades, Cases
from cassim.model.ragged import Array, row_of
from cassim.pipeline.cascades import cascade_arrays, link_parents, list_adoptions, microseconds, positions
from cassim.pipeline.durations import MICROSECOND, parse_duration
from cassim.pipeline.ingest import Ingested
from cassim.pipeline.serve.versions import Version
from cassim.pipeline.tables import TIME

SLACK = 0.1  # data that ends within this share of the asked age has reached it
CUT_OFF_EVENTS = 5  # this many events of other messages just before the end show that the data was cut off there

ENDS_EARLY = "the data ends before this age"
PAST_HORIZON = "older than the horizon, so its size is final"
HINDSIGHT = "the model was trained on later data"


class Live(NamedTuple):
    posts: pl.DataFrame  # with `flag`: why a forecast deserves less trust, or null
    cases: Cases  # without their text vectors


def observe_live(live: Ingested, version: Version, age: str | None) -> Live:
    """Each message as of the collection's end, or cut at `age`."""
    task, collection = version.world.task, live.span
    adoptions = link_parents(list_adoptions(live.posts, live.shares))
    cascades = cascade_arrays(live.posts, adoptions.with_columns(user=version.index_of(adoptions["user_id"])))
    end = int(microseconds(pl.Series([collection.end]))[0])
    # A post after the inferred end is a straggler or has a wrong clock: either way its own events say how old it is.
    elapsed = np.where(cascades.posted_at <= end, end - cascades.posted_at, cascades.delay[cascades.ptr[1:] - 1])
    ages = elapsed if age is None else ages_within_data(cascades, elapsed, parse_duration(age) // MICROSECOND)

    early = cascades.prefixes(np.arange(len(ages)), np.minimum(ages, task.horizon))
    message = stored_rows(live.posts["message_id"], cascades.authors(np.arange(len(ages))), version)
    cases = Cases(early, ages, message, np.zeros_like(ages))
    flag = pl.coalesce(
        collection.flaw(pl.lit(pl.Series(cases.cutoff).cast(TIME))),
        pl.when(pl.Series(ages >= task.horizon)).then(pl.lit(PAST_HORIZON)),
        pl.when(pl.Series(elapsed < (1 - SLACK) * ages)).then(pl.lit(ENDS_EARLY)),
        pl.when(pl.Series((cases.cutoff < task.end) & (not task.retrospective))).then(pl.lit(HINDSIGHT)),
    )
    return Live(live.posts.with_columns(flag=flag), cases)


def stored_rows(message_ids: pl.Series, authors: Array, version: Version) -> Array:
    """Each message's own row in the history, or -1. An id with another author was only used again."""
    known = version.messages
    found = positions(message_ids, known["message_id"])
    rows = np.where(found >= 0, known["message"].to_numpy()[found].astype(np.int64), -1)
    stored = version.world.history.cascades.authors(rows)
    return np.where((stored < 0) | (stored == authors), rows, -1)


def ages_within_data(cascades: Cascades, elapsed: Array, age: int) -> Array:
    """The asked age, except for messages that are plainly younger, which must not look like old ones that died.

    Silence at the end of the data may just be silence. It is a cut-off if other messages were busy right up to it,
    or if the asked age has yet to come.
    """
    rows = np.arange(len(elapsed))
    missing = age - elapsed
    times = np.sort(cascades.posted_at[row_of(cascades.ptr)] + cascades.delay)
    just_before = len(times) - np.searchsorted(times, cascades.posted_at + elapsed - missing, side="right")
    own = cascades.sizes - cascades.sizes_at(rows, elapsed - missing)
    in_future = cascades.posted_at + age > datetime.now(UTC).timestamp() * 1e6
    is_young = (missing > SLACK * age) & ((just_before - own >= CUT_OFF_EVENTS) | in_future)
    return np.where(is_young, elapsed, age)
