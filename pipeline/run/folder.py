"""Taking possession of an output folder, without touching what is not ours."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cassim.model.errors import CassimError
from cassim.model.files import PARTIAL_SUFFIX
from cassim.model.progress import log

MARKER = ".cassim"
OWN_INPUTS = ("simulated", "frames")  # where simulated data, and frames given to the Python API, are written
SUBFOLDERS = (*OWN_INPUTS, "cache", "checkpoints", "figures", "models")


def claim(out: Path, sources: Iterable[Path] = ()) -> None:
    """Mark the folder as ours, unless it holds the input or subfolders with our names."""
    root = out.resolve()
    for source in map(Path.resolve, sources):
        if source.is_relative_to(root) and source.relative_to(root).parts[0] not in OWN_INPUTS:
            raise CassimError(f"--out {out} holds the input {source.name}: choose a folder of its own.")
    if (out / MARKER).exists():
        return
    if out.exists() and not out.is_dir():
        raise CassimError(f"--out {out} is a file: give a folder.")
    for name in SUBFOLDERS:
        if (out / name).exists():
            raise CassimError(f"{out / name} was not made by cassim: move it away, or choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()


@contextmanager
def exclusively(out: Path) -> Iterator[None]:
    """Be the only writer of a claimed folder, and clear what a killed one left. The lock dies with its process."""
    lock = FileLock(out.resolve() / f"{MARKER}.lock", is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another run in %s to finish.", out)
        lock.acquire()
    try:
        if lock.lock_counter == 1:
            leftovers = f".*{PARTIAL_SUFFIX}"
            for partial in [
                *out.glob(leftovers),
                *(path for name in SUBFOLDERS for path in (out / name).rglob(leftovers)),
            ]:
                partial.unlink()
        yield
    finally:
        lock.release()
