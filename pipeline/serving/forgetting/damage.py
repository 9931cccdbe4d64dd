"""Deleting what is damaged. Nobody can be taken out of it with certainty, and rewriting it would seal the damage in."""

from collections.abc import Sequence
from pathlib import Path

from cassim.model.errors import CassimError
from cassim.model.progress import log
from cassim.pipeline.ingest.privacy.forgotten import LIST
from cassim.pipeline.serving.forgetting.erasure import FIGURES, ours
from cassim.pipeline.serving.served import POINTER, SERVED_MODEL, Pointer, describe_served, pointer_lock, read_pointer
from cassim.pipeline.storage import store
from cassim.pipeline.storage.files import PARTIAL_SUFFIX, remove_folder
from cassim.pipeline.storage.folder import FRAMES, MARKER
from cassim.pipeline.storage.versions import MANIFEST, NAME, NewerFormatError, Version

ABOUT_PEOPLE = ("*.parquet", "*.html", FIGURES, "world.safetensors")
OUR_FOLDERS = ("figures", FRAMES, "results")
FORECAST_FILES = ("sizes.parquet", "adopters.parquet", "reasons.parquet")


def delete_damaged(out: Path, stage_files: Sequence[str]) -> list[Path]:
    """Returns the versions and files that were deleted."""
    runs = [marker.parent for marker in out.rglob(MARKER)]
    versions = {path.parent for path in ours(out, MANIFEST)}
    versions |= {folder for run in runs for folder in run.glob("models/*") if NAME.fullmatch(folder.name)}
    deleted = list(filter(is_damaged_version, sorted(versions)))
    if out in deleted:
        raise CassimError(f"The version {out} is damaged, so nobody can be taken out of it: delete it.")
    for folder in deleted:
        if folder.parent.parent in runs:
            stop_serving(folder.parent.parent, folder.name)
        remove_folder(folder)

    files = (path for pattern in ABOUT_PEOPLE for path in sorted(out.rglob(pattern)) if PARTIAL_SUFFIX not in str(path))
    for path in [
        path for path in files if path.parent not in versions and path.name != LIST and store.is_damaged(path)
    ]:
        if not (store.stamp_of(path) or is_our_place(path, runs, stage_files)):
            log.warning("%s cannot be read, so nobody was taken out of it. Delete it if cassim wrote it.", path)
            continue
        if path.match(FIGURES):  # nothing else says who is in which picture
            for drawn in [*path.parent.glob("*.svg"), *ours(path.parent, FIGURES)]:
                drawn.unlink()
        path.unlink(missing_ok=True)
        deleted.append(path)
    for path in deleted:
        log.warning("Deleted %s, which was damaged and may have held them.", path)
    return deleted


def is_damaged_version(folder: Path) -> bool:
    try:
        Version.open(folder).verify()
    except NewerFormatError:
        raise
    except CassimError:
        return True
    return False


def is_our_place(path: Path, runs: list[Path], stage_files: Sequence[str]) -> bool:
    """For a file whose stamp can no longer be read."""
    if path.name in FORECAST_FILES:
        return bool(store.stamp_of(path.parent / "forecast.html"))
    return any((run / name) in (path, *path.parents) for run in runs for name in (*stage_files, *OUR_FOLDERS))


def stop_serving(run: Path, name: str) -> None:
    """No other version takes its place, since that is for `cassim rollback` or a new run to decide."""
    with pointer_lock(run):
        served, earlier, rolled_back = read_pointer(run)
        if name in (served, *earlier):
            rest = Pointer(None if served == name else served, [each for each in earlier if each != name], rolled_back)
            store.write(run / "models" / POINTER, rest._asdict(), name)
            if stamp := store.stamp_of(run / SERVED_MODEL):
                store.write(run / SERVED_MODEL, describe_served(run), stamp)
    if served == name:
        log.warning("No version is served now: use `cassim rollback` or `cassim run`.")
