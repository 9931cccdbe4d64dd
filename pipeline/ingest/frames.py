"""Input that comes as frames, and its copy in the output folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from cassim.pipeline.ingest.clean import clean_text
from cassim.pipeline.ingest.privacy.filter import PrivacyFilter
from cassim.pipeline.ingest.readers.cells import converted
from cassim.pipeline.ingest.readers.ids import exact_ids
from cassim.pipeline.ingest.readers.options import ReadOptions
from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.readers.plain import as_lazy, holds_statuses, other_columns, tables_in, with_nested_fields
from cassim.pipeline.ingest.reading import Ingested, ingest_frames
from cassim.pipeline.settings import Settings
from cassim.pipeline.storage import store
from cassim.pipeline.storage.folder import FRAMES
from cassim.pipeline.storage.remote import locate
from cassim.pipeline.tables import USER_DETAILS, conform


class Frames(NamedTuple):
    """The plain input tables, as polars, pandas or Arrow tables. Without posts, a message's first share is its post."""

    posts: Any = None
    shares: Any = None
    follows: Any = None
    users: Any = None


Data = str | Path | Frames


def reading_frames(settings: Settings) -> Settings:
    return settings.model_copy(update={"data": str(locate(settings.out) / FRAMES)})


def save_frames(frames: Frames, folder: Path, privacy: PrivacyFilter, reading: dict[str, Any]) -> None:
    """Write frames as an input folder. Unchanged ones keep their files, so that their stages are skipped."""
    given, options = as_lazy(frames._asdict()), ReadOptions(**reading)
    if any(holds_statuses(frame.collect_schema().names(), name, options) for name, frame in given.items()):
        # As posts and shares, where `forget` and pseudonyms find every id.
        found = _ingested(given, reading)
        given |= {"posts": found.posts.lazy(), "shares": found.shares.lazy(), "users": found.user_details}
        given["follows"], options = found.follows, replace(options, columns={})
    tables = {name: under_our_names(frame, name, options) for name, frame in given.items()}
    if privacy.forgotten and "posts" not in tables:
        # Who wrote what must be known first, or a forgotten author's message would pass to its first sharer.
        tables["authors"] = _ingested(given, reading).posts.lazy()
    tables = privacy.apply(tables)
    for name in Frames._fields:
        path = folder / f"{name}.parquet"
        if name not in tables:
            path.unlink(missing_ok=True)
            continue
        frame = tables[name].collect()
        if not (path.exists() and frame.equals(store.read(path))):
            store.write(path, frame, FRAMES)


def _ingested(given: dict[str, Any], reading: dict[str, Any]) -> Ingested:
    return ingest_frames(**({"posts": None, "shares": None} | given | reading))


def under_our_names(frame: pl.LazyFrame, table: str, options: ReadOptions) -> pl.LazyFrame:
    """Our columns first, with ids and texts as our tables have them, so that `forget` finds them."""
    parsed = Parsed(options)
    parsed.begin(f"the {table} frame")
    frame = with_nested_fields(frame, options)
    tables = tables_in(frame.collect_schema(), table, parsed)
    columns, others = tables[table], other_columns(frame.collect_schema().names(), tables)
    if not options.text:
        columns.pop("text", None)
    theirs = frame.select(pl.selectors.by_name({*columns.values(), *others})).collect()
    rows = pl.DataFrame({ours: theirs[name] for ours, name in columns.items()})
    written = (column for column in rows if column.name.endswith("_id") and not column.dtype.is_integer())
    rows = rows.with_columns(exact_ids(ids, f"column {columns[ids.name]} of {parsed.file}") for ids in written)
    if "text" in columns:
        rows = rows.with_columns(clean_text(rows["text"]))
    if table == "users":
        numbered = rows.with_row_index("line", 1)
        typed = [converted(numbered, name, name, USER_DETAILS[name], parsed) for name in columns]
        rows = conform(pl.DataFrame(typed), USER_DETAILS)
    return rows.hstack([theirs[name].alias(kept) for name, kept in others.items()]).lazy()
