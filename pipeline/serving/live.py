"""Live messages as cases for a stored version: what has been seen of each, and why it may deserve less trust."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from cassim.model.data.cascades import Cascades, Cases
from cassim.model.data.ragged import Array
from cassim.pipeline.durations import MICROSECOND, parse_duration
from cassim.pipeline.serving.ages import SLACK, common_cut, event_times, is_plainly_younger, steady_end
from cassim.pipeline.serving.live_data import LiveData
from cassim.pipeline.storage.versions import Version
from cassim.pipeline.tables import TIME, microseconds, positions
from cassim.pipeline.training.cascades import cascade_arrays, link_parents, list_adoptions

NO_POST = "its post is missing"
GAP = "shares since the training data may be missing"
PAST_HORIZON = "older than the horizon, so its size is final"
STRAGGLER = "has an event long after all the others"
ENDS_EARLY = "the data ends before this age"
CUT_SHORT = "the data holds no share later than this age"
HINDSIGHT = "the model was trained on later data"


class Live(NamedTuple):
    posts: pl.DataFrame  # with `flag`: why a forecast deserves less trust, or null
    cases: Cases  # without their text vectors


def observe_live(live: LiveData, version: Version, at: datetime | None, age: str | None) -> Live:
    """Each message as of `at` or the data's end, or cut at `age`."""
    tables, task = live.tables, version.world.task
    posts, rows = tables.posts, np.arange(len(tables.posts))
    cascades = index_live(posts, tables.shares, version)
    is_given = tables.counted_shares["captured"]
    given = cascades if is_given.all() else index_live(posts, tables.shares.filter(is_given), version)

    start, end = microseconds(pl.Series([tables.span.start, tables.span.end]))
    if tables.span.end != at:
        end = min(end, steady_end(event_times(given)))
    last_delays = given.delay[given.ptr[1:] - 1]
    watched = np.maximum(end - given.posted_at, last_delays)  # a straggler ages only its own message

    cut = None
    if age is not None:
        asked = parse_duration(age) // MICROSECOND
        ages = np.where(is_plainly_younger(given, watched, asked), watched, asked)
    else:
        ages = watched if at is None else microseconds(pl.Series([at]))[0] - given.posted_at
        cut = common_cut(last_delays, watched)
    is_cut = ages > cut if cut else np.zeros(len(rows), bool)
    ages = np.where(is_cut, cut or 0, ages)

    message = stored_rows(posts["message_id"], cascades.authors(rows), version)
    cases = Cases(cascades.prefixes(rows, np.minimum(ages, task.horizon)), ages, message, np.zeros_like(ages))
    is_stored = pl.Series(message >= 0)
    conditions = {
        NO_POST: posts["message_id"].is_in(live.authorless.implode()),
        PAST_HORIZON: ages >= task.horizon,
        GAP: (message >= 0) & (start > task.end + task.observe),
        STRAGGLER: (given.posted_at + last_delays > end) & (ages >= last_delays),
        ENDS_EARLY: watched < (1 - SLACK) * ages,
        CUT_SHORT: is_cut,
        HINDSIGHT: (cases.cutoff < task.end) & (not task.retrospective),
    }
    flag = pl.coalesce(
        pl.when(~is_stored).then(tables.span.flaw(pl.lit(pl.Series(cases.cutoff).cast(TIME)))),
        *(pl.when(pl.Series(holds)).then(pl.lit(why)) for why, holds in conditions.items()),
    )
    author = pl.when(~pl.Series(conditions[NO_POST])).then("author_id")
    return Live(posts.with_columns(author, flag=flag), cases)


def index_live(posts: pl.DataFrame, shares: pl.DataFrame, version: Version) -> Cascades:
    adoptions = link_parents(list_adoptions(posts, shares))
    return cascade_arrays(posts, adoptions.with_columns(user=version.index_of(adoptions["user_id"])))


def stored_rows(message_ids: pl.Series, authors: Array, version: Version) -> Array:
    """Each message's own row in the history, or -1. An id with another author was only used again."""
    known = version.messages
    found = positions(message_ids, known["message_id"])
    rows = np.where(found >= 0, known["message"].to_numpy()[found].astype(np.int64), -1)
    stored = version.world.history.cascades.authors(rows)
    return np.where((stored < 0) | (stored == authors), rows, -1)
