"""Writing files so that a crash or a full disk never leaves half of one."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cassim.model.errors import CassimError

PARTIAL_SUFFIX = ".cassim-partial"
NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write a file or a new folder to, which takes the place of `path` once it is whole and on disk."""
    # A hidden folder of its own, because libraries put temporary files beside their target.
    workshop = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    partial = workshop / path.name
    try:
        workshop.mkdir(parents=True)
        yield partial
        if partial.is_file():
            partial.chmod(workshop.stat().st_mode & 0o666)  # safetensors ignores the umask
        flush(partial)
        partial.replace(path)
        if path.is_dir():  # so that no power cut keeps a later pointer to the folder but loses the folder
            flush(path.parent)
    except Exception as error:
        # Python, polars and safetensors each have their own types for this, and share only the system's words.
        for reason in NO_ROOM:
            if reason in str(error):
                raise CassimError(f"There is no room to write {path} ({reason}): make some, and run again.") from None
        raise
    finally:
        shutil.rmtree(workshop, ignore_errors=True)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
