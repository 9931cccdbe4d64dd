"""Taking possession of an output folder, without touching what is not ours."""

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cassim.model.errors import CassimError
from cassim.model.files import PARTIAL_SUFFIX
from cassim.model.progress import log
from cassim.pipeline.run.stages import STAGES
from cassim.pipeline.run.store import refuse_foreign
from cassim.pipeline.serve.versions import pointer_lock

MARKER = ".cassim"
OWN_INPUTS = ("simulated", "frames")  # where simulated data, and frames given to the Python API, are written
SWEPT = (*OWN_INPUTS, "checkpoints", "figures", "models")  # the subfolders that runs write to
SUBFOLDERS = (*SWEPT, "cache", "dagster")
ABANDONED_SECONDS = 3600


def claim(out: Path, sources: Iterable[Path] = ()) -> None:
    """Mark the folder as ours, unless it holds the input, or files or subfolders with our names."""
    if out.exists() and not out.is_dir():
        raise CassimError(f"--out {out} is a file: give a folder.")
    root = out.resolve()
    for source in map(Path.resolve, sources):
        if source.is_relative_to(root) and source.relative_to(root).parts[0] not in OWN_INPUTS:
            raise CassimError(f"--out {out} holds the input {source.name}: choose a folder of its own.")
    taken = [out / name for name in SUBFOLDERS if (out / name).exists()]
    if (out / MARKER).exists():  # looked at last, since another run may be claiming the folder right now
        return
    if taken:
        raise CassimError(f"{taken[0]} was not made by cassim: move it away, or choose another --out.")
    for stage in STAGES:
        for file in stage.files:
            refuse_foreign(out / file)
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()


@contextmanager
def exclusively(out: Path) -> Iterator[None]:
    """Be the only run in a claimed folder, and clear what a killed one left. The lock dies with its process."""
    lock = FileLock(out.resolve() / f"{MARKER}.lock", is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another run in %s to finish.", out)
        lock.acquire()
    try:
        if lock.lock_counter == 1:
            clear_leftovers(out)
        yield
    finally:
        lock.release()


def clear_leftovers(out: Path) -> None:
    pattern = f".*{PARTIAL_SUFFIX}"
    with pointer_lock(out):  # a rollback does not wait for runs
        for partial in [*out.glob(pattern), *(path for name in SWEPT for path in (out / name).rglob(pattern))]:
            shutil.rmtree(partial, ignore_errors=True)
    for partial in out.glob(f"cache/*/{pattern}"):  # nor does a forecast, which may be caching right now
        with suppress(FileNotFoundError):
            if time.time() - partial.stat().st_mtime > ABANDONED_SECONDS:
                shutil.rmtree(partial)
