"""Taking users and messages out of everything in an output folder.

The list comes first and the input tables last, so that forgetting again finishes what a crash cut short.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from cassim.model.files import PARTIAL_SUFFIX, remove_folder
from cassim.model.remote import locate
from cassim.pipeline.privacy.forgotten import LIST, Forgotten, Removal
from cassim.pipeline.privacy.ids import distinct
from cassim.pipeline.privacy.pseudonyms import find_key
from cassim.pipeline.privacy.versions import forget_in_version, messages_by
from cassim.pipeline.read.paths import MARKER
from cassim.pipeline.report.pages import without
from cassim.pipeline.run import store
from cassim.pipeline.run.folder import key_name_of
from cassim.pipeline.serve.versions import MANIFEST, Version
from cassim.pipeline.sources import SIMULATED
from cassim.pipeline.text.cache import drop_from_cache, text_keys

# Tables that know users and messages only by their row in another. The next run makes them again.
NUMBERED = ("users.parquet", "cascades.parquet", "social_graph.parquet", "world.safetensors")
INPUTS = ("shares.parquet", "posts.parquet")


class Forgetting(NamedTuple):
    """How many were found in the folder and taken out."""

    users: int
    messages: int  # the forgotten users' own included
    shares: int  # those that were named by their own ids
    versions: int  # that the folder holds


def forget_in_folder(out: Path, asked: Removal, cache: Path | None = None) -> Forgetting:
    """`cache` is an embedding cache outside the folder; those that its versions name are found without it."""
    versions = [Version.open(path.parent) for path in ours(out, MANIFEST)]
    if key_name := key_name_of(out) or next((version.manifest["pseudonym_key"] for version in versions), None):
        asked = Removal(*map(find_key(key_name).pseudonyms, asked))
    tables = {path: store.read(path, lazy=True) for path in loose(out, "*.parquet", versions)}

    forgotten = Forgotten.of(out).including(asked)
    indexes = [table.lazy() for each in versions for table in (each.user_ids.to_frame(), each.messages)]
    users, messages = forgotten.found_in([*tables.values(), *indexes])
    removal = Removal(users, distinct(messages, *(messages_by(version, users) for version in versions)))
    forgotten = forgotten.including(removal)
    if (out / MARKER).exists():
        store.write(out / LIST, forgotten.table, forgotten.digest)

    shares = named_shares(list(tables.values()), removal)
    for version in versions:
        forget_in_version(version, forgotten, removal, shares)
    stored = (version.manifest["settings"]["embedding_cache"] for version in versions)
    shared_caches = {*(locate(each) for each in stored if each), *([cache] if cache else [])}
    forget_embeddings(out, shared_caches, tables, removal)
    forget_in_reports(out, removal)
    discard_copies(out, is_affected=any(map(len, removal)))
    for path in sorted(tables, key=lambda path: INPUTS.index(path.name) if path.name in INPUTS else -1):
        forget_in_table(path, removal)
    return Forgetting(len(users), len(removal.messages) - len(shares), len(shares), len(versions))


def ours(out: Path, pattern: str) -> list[Path]:
    """The files that we wrote. The user's own are never touched."""
    whole = (path for path in sorted(out.rglob(pattern)) if PARTIAL_SUFFIX not in str(path))
    return [path for path in whole if store.stamp_of(path)]


def loose(out: Path, pattern: str, versions: list[Version]) -> Iterator[Path]:
    folders = {version.folder for version in versions}
    return (path for path in ours(out, pattern) if path.parent not in folders)


def named_shares(tables: list[pl.LazyFrame], removal: Removal) -> pl.DataFrame:
    columns = ["message_id", "user_id", "share_id"]
    found = (
        table.select(pl.col(columns).cast(pl.String)).filter(pl.col("share_id").is_in(removal.messages.implode()))
        for table in tables
        if "share_id" in table.collect_schema()
    )
    return pl.concat([pl.LazyFrame(schema=dict.fromkeys(columns, pl.String)), *found]).unique("share_id").collect()


def forget_embeddings(out: Path, shared_caches: set[Path], tables: dict[Path, pl.LazyFrame], removal: Removal) -> None:
    """The folder's own cache keeps only the remaining posts, since nothing says whose its other texts were."""
    posts = [table for table in tables.values() if "text" in table.collect_schema()]
    before, after = (
        text_keys(distinct(*(table.select("text").collect()["text"] for table in each)))
        for each in (posts, map(removal.apply, posts))
    )
    gone = np.setdiff1d(before, after)
    for marker in out.rglob(MARKER):
        drop_from_cache(marker.parent / "cache", lambda keys: ~np.isin(keys, after))
    for cache in shared_caches:
        drop_from_cache(cache, lambda keys: np.isin(keys, gone))


def forget_in_reports(out: Path, removal: Removal) -> None:
    users, messages = map(set, removal)
    for path in ours(out, "*.html"):
        stamp, page = store.stamp_of(path), store.read(path)
        if stamp and (kept := without(page, users, messages)) != page:
            store.write(path, kept, stamp)
    for path in ours(out, "*_figures.json"):
        stamp, figures = store.stamp_of(path), store.read(path)
        naming = [name for name, it in figures.items() if users & {*it["users"]} or messages & {*it["messages"]}]
        for name in naming:
            (path.parent / f"{name}.svg").unlink(missing_ok=True)
        if stamp and naming:
            store.write(path, {name: figure for name, figure in figures.items() if name not in naming}, stamp)


def discard_copies(out: Path, is_affected: bool) -> None:
    """Remove what killed writers left, and what the next run makes again from the input."""
    for partial in list(out.rglob(f".*{PARTIAL_SUFFIX}")):
        remove_folder(partial)
    for run in [marker.parent for marker in out.rglob(MARKER)] if is_affected else []:
        for name in (SIMULATED, "checkpoints"):
            remove_folder(run / name)
        for path in filter(store.stamp_of, (run / name for name in NUMBERED)):
            path.unlink()


def forget_in_table(path: Path, removal: Removal) -> None:
    if stamp := store.stamp_of(path):
        table = store.read(path, lazy=True)
        if removal.touches(table):
            store.write(path, removal.apply(table), stamp)
