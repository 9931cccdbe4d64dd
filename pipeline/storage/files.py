"""Writing files so that a crash or a full disk never leaves half of one."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cassim.model.errors import CassimError
from cassim.pipeline.storage.remote import is_remote, remote_states, scratch, upload

PARTIAL_SUFFIX = ".cassim-partial"
NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


@contextmanager
def replacing(path: Path, last: str | None = None) -> Iterator[Path]:
    """Yield a path to write a file or a new folder to, which takes the place of `path` once it is whole and on disk.

    On S3 a folder's files appear one by one, and the one named `last` after all others.
    """
    # A hidden folder of its own, because libraries put temporary files beside their target.
    workshop = (Path(scratch().name) if is_remote(path) else path.parent) / f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
    partial = workshop / path.name
    try:
        workshop.mkdir(parents=True)
        yield partial
        if is_remote(path):
            upload(partial, path, last)
        else:
            move_in(partial, path)
    except Exception as error:
        # Python, polars and safetensors each have their own types for this, and share only the system's words.
        for reason in NO_ROOM:
            if reason in str(error):
                raise CassimError(f"There is no room to write {path} ({reason}): make some, and run again.") from None
        raise
    finally:
        shutil.rmtree(workshop, ignore_errors=True)


def move_in(partial: Path, path: Path) -> None:
    if partial.is_file():
        partial.chmod(partial.parent.stat().st_mode & 0o666)  # safetensors ignores the umask
    flush(partial)
    partial.replace(path)
    if path.is_dir():  # so that no power cut keeps a later pointer to the folder but loses the folder
        flush(path.parent)


def remove_folder(folder: Any) -> None:
    with suppress(FileNotFoundError):
        if is_remote(folder):
            for key in folder.fs.find(folder.path):
                folder.fs.rm_file(key)  # `rm` would discard its errors
        else:
            shutil.rmtree(folder)


def file_states(paths: list[Path]) -> Sequence[tuple[str, int, object]]:
    """Each file's place and size, and something that changes when it is written."""
    if paths and is_remote(paths[0]):
        return remote_states(paths)
    return [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]


def is_within(path: Path, folder: Path) -> bool:
    return is_remote(path) == is_remote(folder) and path.resolve().is_relative_to(folder.resolve())


def flush(path: Path) -> None:
    """Windows flushes only what is open for writing, and no folder."""
    if path.is_file():
        with path.open("r+b") as file:
            os.fsync(file.fileno())
        return
    with suppress(PermissionError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
