"""From files or frames to the three clean tables, and an account of what was found."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from cassim.model.errors import CassimError
from cassim.model.progress import log
from cassim.pipeline.clean import TOO_EARLY, clean
from cassim.pipeline.collection import infer_collection
from cassim.pipeline.read.assemble import assemble
from cassim.pipeline.read.columns import check_mapping
from cassim.pipeline.read.describe import describe
from cassim.pipeline.read.detect import read_files
from cassim.pipeline.read.found import Found
from cassim.pipeline.read.options import Options
from cassim.pipeline.read.paths import source_files
from cassim.pipeline.read.plain import add_frame
from cassim.pipeline.tables import SHARES, conform

__all__ = ["Ingested", "ingest", "ingest_frames", "source_files"]


@dataclass(frozen=True)
class Ingested:
    posts: pl.DataFrame
    shares: pl.DataFrame
    follows: pl.LazyFrame  # may be far larger than memory, and may repeat edges
    rejected: pl.DataFrame
    collection: dict[str, Any]


def ingest(
    data: str,
    *,
    format: str = "auto",
    columns: Mapping[str, str] = {},
    timezone: str = "UTC",
    date_order: str = "auto",
    max_rejected: float = 0.05,
    start: datetime | None = None,
    as_of: datetime | None = None,
    exclude_users: Collection[str] = (),
    exclude_messages: Collection[str] = (),
) -> Ingested:
    """Read and clean a file, a folder or a glob. `columns` maps our column names to the data's."""
    found = _nothing_found(columns, timezone, date_order)
    read_files(source_files(str(data)), format, found)
    return _finish(
        found,
        str(data),
        max_rejected=max_rejected,
        start=start,
        as_of=as_of,
        exclude_users=exclude_users,
        exclude_messages=exclude_messages,
    )


def ingest_frames(
    posts: pl.DataFrame | None,
    shares: pl.DataFrame | None,
    follows: pl.DataFrame | pl.LazyFrame | None = None,
    *,
    format: str = "auto",
    columns: Mapping[str, str] = {},
    timezone: str = "UTC",
    date_order: str = "auto",
    **settings: Any,
) -> Ingested:
    """As `ingest`, for frames laid out like the plain tables. Without posts, a message's first share is its post."""
    if format not in ("auto", "plain"):
        raise CassimError(f"Frames are read as plain tables, not as {format}: leave the format setting out.")
    found = _nothing_found(columns, timezone, date_order)
    found.formats.add("plain")
    for table, frame in {"posts": posts, "shares": shares, "follows": follows}.items():
        if not isinstance(frame, pl.DataFrame | pl.LazyFrame | None):
            raise CassimError(f"{table} is a {type(frame).__name__}: give a polars frame, as polars.from_pandas makes.")
        if frame is not None and len(frame.collect_schema()):
            found.begin(f"the {table} frame")
            add_frame(frame.lazy(), table, found)
    return _finish(found, "The data", **settings)


def _nothing_found(columns: Mapping[str, str], timezone: str, date_order: str) -> Found:
    check_mapping(columns)
    return Found(Options(columns, timezone, date_order))


def _finish(
    found: Found,
    name: str,
    *,
    max_rejected: float = 0.05,
    start: datetime | None = None,
    as_of: datetime | None = None,
    exclude_users: Collection[str] = (),
    exclude_messages: Collection[str] = (),
) -> Ingested:
    start, as_of = (_in_utc(moment, found.options.timezone) for moment in (start, as_of))
    if start and as_of and start > as_of:
        raise CassimError("The start setting is later than as_of: swap them.")
    found.begin("")
    unreadable = found.take_rejected(max_rejected)
    if len(unreadable):
        file, line, reason = unreadable.row(0)
        log.warning(
            "Unreadable rows skipped: %d, the first at line %d of %r (%s).", len(unreadable), line, file, reason
        )
    raw = assemble(found)
    if raw.posts.is_empty():
        hint = next(iter(found.ignored.values()), "give posts, or shares with the posts they share.")
        raise CassimError(f"{name} holds no cascades: {hint}")
    cleaned = clean(
        raw.posts,
        raw.shares,
        raw.follows,
        as_of=as_of,
        exclude_users=[str(user) for user in exclude_users],
        exclude_messages=[str(message) for message in exclude_messages],
    )
    if cleaned.posts.is_empty():
        raise CassimError("No message is left after as_of and the exclusions: set a later as_of, or exclude less.")
    early = cleaned.rejected.filter(reason=TOO_EARLY)
    if len(early) > max(1, max(max_rejected, 0.5) * len(raw.shares)):
        raise CassimError(
            f"Most shares are earlier than their posts (first at line {early['line'][0]} of {early['file'][0]}): "
            "give both as dates or epoch times in one time zone, not as delays."
        )

    # Rows that cleaning dropped still show that the collector was running.
    events = pl.concat([raw.posts.filter("captured")["posted_at"], raw.shares.filter("captured")["shared_at"]])
    events = events.filter(events <= as_of) if as_of else events
    collection = infer_collection(events if len(events) else cleaned.posts["posted_at"], start, as_of)
    if start and start > collection.end:
        raise CassimError(f"The start setting is after the data's end, {collection.end:%Y-%m-%d}: set an earlier one.")
    rejected = pl.concat([unreadable, cleaned.rejected]).sort("file", "line", maintain_order=True)
    skipped = found.skipped + cleaned.skipped + Counter(dict(rejected["reason"].value_counts().rows()))
    summary = {
        **collection.to_dict(),
        "formats": sorted(found.formats),
        **describe(cleaned.posts, cleaned.shares, collection),
        "follows": _count(cleaned.follows),
        "skipped": dict(sorted(skipped.items())),
        "ignored_files": found.ignored,
    }
    return Ingested(cleaned.posts, conform(cleaned.shares, SHARES), cleaned.follows, rejected, summary)


def _in_utc(moment: datetime | None, timezone: str) -> datetime | None:
    return moment and moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).astimezone(UTC)


def _count(follows: pl.LazyFrame) -> int:
    return follows.select(pl.len()).collect(engine="streaming").item()
