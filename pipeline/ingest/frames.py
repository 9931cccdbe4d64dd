"""Input that comes as polars frames, and its copy in the output folder."""

from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from cassim.pipeline.ingest.clean import clean_text
from cassim.pipeline.ingest.privacy.filter import PrivacyFilter
from cassim.pipeline.ingest.readers.ids import exact_ids
from cassim.pipeline.ingest.readers.options import ReadOptions
from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.readers.plain import as_lazy, tables_in
from cassim.pipeline.ingest.reading import ingest_frames
from cassim.pipeline.settings import Settings
from cassim.pipeline.storage import store
from cassim.pipeline.storage.folder import FRAMES
from cassim.pipeline.storage.remote import locate


class Frames(NamedTuple):
    """The plain input tables, as polars frames. Without posts, each message's first share is its post."""

    posts: pl.DataFrame | None = None
    shares: pl.DataFrame | None = None
    follows: pl.DataFrame | None = None


Data = str | Path | Frames


def reading_frames(settings: Settings) -> Settings:
    return settings.model_copy(update={"data": str(locate(settings.out) / FRAMES)})


def save_frames(frames: Frames, folder: Path, privacy: PrivacyFilter, reading: dict[str, Any]) -> None:
    """Write frames as an input folder. Unchanged ones keep their files, so that their stages are skipped."""
    tables = {name: under_our_names(frame, name, reading) for name, frame in as_lazy(frames._asdict()).items()}
    if privacy.forgotten and "posts" not in tables:
        # Who wrote what must be known first, or a forgotten author's message would pass to its first sharer.
        tables["authors"] = ingest_frames(*frames, **reading).posts.lazy()
    tables = privacy.apply(tables)
    for name in Frames._fields:
        path = folder / f"{name}.parquet"
        if name not in tables:
            path.unlink(missing_ok=True)
            continue
        frame = tables[name].collect()
        if not (path.exists() and frame.equals(store.read(path))):
            store.write(path, frame, FRAMES)


def under_our_names(frame: pl.LazyFrame, table: str, reading: dict[str, Any]) -> pl.LazyFrame:
    """Only the columns that are read, with ids and texts as our tables have them, so that `forget` finds them."""
    parsed = Parsed(ReadOptions(**reading))
    parsed.begin(f"the {table} frame")
    columns = tables_in(frame.collect_schema(), table, parsed)[table]
    if not parsed.options.text:
        columns.pop("text", None)
    rows = frame.select(**columns).collect()
    written = (column for column in rows if column.name.endswith("_id") and not column.dtype.is_integer())
    rows = rows.with_columns(exact_ids(ids, f"column {columns[ids.name]} of {parsed.file}") for ids in written)
    return (rows.with_columns(clean_text(rows["text"])) if "text" in columns else rows).lazy()
