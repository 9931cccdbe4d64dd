"""The protocols: which messages are history, training, validation and test, and over which windows."""

import zlib
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cassim.model.data.cascades import Cascades
from cassim.model.data.ragged import Array
from cassim.model.errors import CassimError
from cassim.pipeline.durations import MICROSECOND, format_duration, parse_duration
from cassim.pipeline.ingest.collection import Collection
from cassim.pipeline.training.cascades import cascade_arrays

DAY = timedelta(days=1) // MICROSECOND
MIN_TRAIN, MIN_HELD_OUT = 10, 2
HELD_OUT_SHARES = (0.15, 0.1, 0.05)  # the first that leaves enough finished cascades to train on
HISTORY_SHARE = 0.1  # at most this share of the scored messages feeds history only
FOLDS = 4
TEST_FOLD = FOLDS  # folds 0 to 3 hold the training messages; a last view, for live messages, hides none
MAX_SNAPSHOTS = 400
USUAL_MIN_OBSERVED = 5
SCORED_SHARE, PLENTY_SCORED = 0.01, 1000  # of the finished messages, the fewest to score by default


class Splits(NamedTuple):
    splits: pl.DataFrame
    plan: dict[str, Any]


def split_messages(
    posts: pl.DataFrame,
    cascades: pl.DataFrame,
    collection: dict[str, Any],
    *,
    protocol: str,
    observe: str | None,
    horizon: str | None,
    profile_window: str | None,
    min_observed: int | None,
    min_size: int,
    seed: int,
) -> Splits:
    """Each message's role, and the plan: the windows, and the time up to which the scored model may be fitted.

    Roles: `history` feeds profiles and evidence only; `train`, `validation` and `test`; `later` is too recent to be
    scored, and only the served model learns from it; `flawed` was not wholly captured, and feeds history too.
    """
    observe, horizon = observe or collection["observe"], horizon or collection["horizon"]
    early, late = (parse_duration(window) // MICROSECOND for window in (observe, horizon))
    if early >= late:
        raise CassimError(f"--observe ({observe}) must be shorter than --horizon ({horizon}).")
    span = Collection.from_dict(collection)
    start, end = pl.Series([span.start, span.end]).dt.epoch("us")
    window = parse_duration(profile_window) // MICROSECOND if profile_window else suit_profile_window(end - start, late)
    if (end - start) / window > MAX_SNAPSHOTS:
        raise CassimError(f"--profile-window {profile_window} would make over {MAX_SNAPSHOTS} snapshots: lengthen it.")

    arrays, rows = cascade_arrays(posts, cascades), np.arange(len(posts))
    observed, size = (arrays.sizes_at(rows, np.full(len(rows), age)) for age in (early, late))
    until = pl.min_horizontal(pl.col("posted_at") + timedelta(microseconds=late), pl.lit(span.end))
    sound = posts.select(span.flaw(until).is_null()).to_series().to_numpy()
    finished = sound & (arrays.posted_at + late <= end)
    if not finished.any():
        length = format_duration((end - start) * MICROSECOND)
        raise CassimError(
            f"No cascade has finished: the data spans {length} and --horizon is {horizon}. Shorten --horizon."
        )
    min_observed = min_observed or suit_min_observed(observed[finished])
    wanted = (
        f"more than {min_size} adopters in the end"
        if protocol == "paper"
        else f"{min_observed} adopters within {observe}"
    )
    scored = finished & (size > min_size if protocol == "paper" else observed >= min_observed)
    if scored.sum() < 2 * MIN_TRAIN:
        advice = "lower --min-size" if protocol == "paper" else "lengthen --observe, lower --min-observed"
        raise CassimError(
            f"Only {scored.sum()} finished cascades have {wanted}, of {2 * MIN_TRAIN} needed: {advice} or add data."
        )

    history_end = min(start + window, arrays.posted_at[scored][int(HISTORY_SHARE * scored.sum())] - 1)
    shuffle = (
        np.array([zlib.crc32(f"{seed}:{name}".encode()) for name in posts["message_id"]])
        if protocol != "time"
        else rows
    )
    role, fit_end = np.full(len(posts), "train", object), end
    if protocol != "random":
        role[arrays.posted_at <= history_end] = "history"
    if protocol == "time":
        fit_end = hold_out_latest(role, arrays, scored, finished, early, late)
    else:
        hold_out_at_random(role, scored, shuffle)
    if protocol == "paper":
        role[~scored] = np.where(role[~scored] == "history", "history", "unused")
    role[~sound] = "flawed"

    fold = np.where(role == "test", TEST_FOLD, shuffle % FOLDS) if protocol == "random" else np.zeros(len(rows))
    splits = posts.select("message_id", "posted_at").with_columns(
        role=pl.Series(role.tolist()),
        fold=fold.astype(np.int8),
        observed=observed,
        size=size,
        finished=finished,
        scored=scored,
    )
    plan = {
        "protocol": protocol,
        "observe": observe,
        "horizon": horizon,
        "min_observed": 1 if protocol == "paper" else min_observed,
        "microseconds": {
            "observe": early,
            "horizon": late,
            "profile_window": window,
            "start": start,
            "fit_end": fit_end,
            "end": end,
        },
    }
    return Splits(splits, plan)


def suit_min_observed(observed: Array) -> int:
    """The usual size, or in a stream of small posts the largest that enough of them reach."""
    enough = np.clip(SCORED_SHARE * len(observed), 2 * MIN_TRAIN, PLENTY_SCORED)
    return max(size for size in range(1, USUAL_MIN_OBSERVED + 1) if size == 1 or (observed >= size).sum() >= enough)


def suit_profile_window(span: int, horizon: int) -> int:
    """The paper's three months for some years of quick cascades, and otherwise a tenth of the data."""
    return 90 * DAY if 360 * DAY <= span <= 8 * 365 * DAY and horizon <= 90 * DAY else max(span // 10, 1)


def hold_out_latest(role: Array, arrays: Cascades, scored: Array, finished: Array, observe: int, horizon: int) -> int:
    """Mark the latest messages as test, and those before them as validation. Returns the first test forecast's time.

    Validation begins early enough for some of it to have finished by then.
    """
    posted_at, usable = arrays.posted_at, scored & (role == "train")
    for share in HELD_OUT_SHARES:
        first_test = posted_at[usable][-max(MIN_HELD_OUT, round(share * usable.sum()))]
        known = np.flatnonzero(usable & (posted_at + horizon <= first_test + observe))
        if len(known) >= MIN_TRAIN + MIN_HELD_OUT:
            first_validation = known[-max(MIN_HELD_OUT, round(HELD_OUT_SHARES[0] * len(known)))]
            role[first_validation:] = "validation"
            role[posted_at >= first_test] = "later"
            role[(posted_at >= first_test) & finished] = "test"
            return int(first_test + observe)
    raise CassimError(
        f"Only {len(known)} cascades finish before the latest ones begin, too few to train on the past and test on the "
        "future: shorten --horizon, or use --protocol random for cascades that overlap in time."
    )


def hold_out_at_random(role: Array, scored: Array, shuffle: Array) -> None:
    """Split the scored messages 8:1:1."""
    usable = np.flatnonzero(scored & (role == "train"))
    usable = usable[np.argsort(shuffle[usable], kind="stable")]
    tenth = max(MIN_HELD_OUT, len(usable) // 10)
    role[usable[:tenth]], role[usable[tenth : 2 * tenth]] = "test", "validation"


def with_role(splits: pl.DataFrame, *roles: str) -> Array:
    return np.flatnonzero(splits["role"].is_in(roles).to_numpy())


def list_views(splits: pl.DataFrame, plan: dict[str, Any]) -> list[Array]:
    """Under a retrospective protocol, masks of the messages that each view's profiles and derived edges come from."""
    if plan["protocol"] == "paper":
        return [splits["role"].is_in(["history", "flawed"]).to_numpy(writable=True)]
    fold = splits["fold"].to_numpy()
    return [(fold != hidden) & (fold != TEST_FOLD) for hidden in range(FOLDS + 1)] + [np.ones(len(fold), bool)]
