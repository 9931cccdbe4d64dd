"""Locks that end with their holder: the system's for a local folder, and a lease for one on S3."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cassim.model.errors import CassimError
from cassim.model.progress import log
from cassim.pipeline.storage.remote import is_remote, storage_errors

RENEWAL_SECONDS, EXPIRY_SECONDS, POLL_SECONDS = 10.0, 120.0, 1.0
REFUSALS = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")  # a write's condition did not hold


@contextmanager
def locked(path: Path, waiting: str | None = None) -> Iterator[bool]:
    """Hold the lock, which a thread may do many times over. Yields whether this is its outermost hold."""
    lock = lease(path, threading.get_ident()) if is_remote(path) else FileLock(path.resolve(), is_singleton=True)
    try:
        lock.acquire(blocking=waiting is None)
    except Timeout:
        log.info("%s", waiting)
        lock.acquire()
    try:
        yield lock.lock_counter == 1
    finally:
        lock.release()


class Lease:
    """An object that its holder keeps rewriting, and that whoever watches it stay the same for long may take over.

    Every write is conditional on what was there, and no two machines' clocks are compared.
    """

    def __init__(self, path: Any) -> None:
        self.path = path
        self.lock_counter = 0
        self.token = uuid.uuid4().hex.encode()  # begins all that we write
        self.tag: str | None = None  # of our latest write, or None once it was taken over

    def acquire(self, blocking: bool = True) -> None:
        if self.lock_counter == 0:
            self.wait_and_take(blocking)
            self.released = threading.Event()
            self.renewer = threading.Thread(target=self.renew, daemon=True)
            self.renewer.start()
        elif self.tag is None:
            raise CassimError(f"Another run took over {self.path.parent} while this one was stalled: run again.")
        self.lock_counter += 1

    def release(self) -> None:
        self.lock_counter -= 1
        if self.lock_counter == 0:
            self.released.set()
            self.renewer.join()
            if self.own_tag():
                self.path.fs.rm_file(self.path.path)

    def wait_and_take(self, blocking: bool) -> None:
        seen, since = None, time.monotonic()
        while True:
            present = self.present_tag()
            if present != seen:
                seen, since = present, time.monotonic()
            if (present is None or time.monotonic() - since >= EXPIRY_SECONDS) and self.write_over(present):
                return
            if not blocking:
                raise Timeout(str(self.path))
            time.sleep(POLL_SECONDS)

    def renew(self) -> None:
        while self.tag and not self.released.wait(RENEWAL_SECONDS):
            with suppress(*storage_errors()):  # the next renewal may get through
                self.write_over(self.tag)

    def present_tag(self) -> str | None:
        try:
            return self.path.fs.info(self.path.path)["ETag"]
        except FileNotFoundError:
            return None

    def own_tag(self) -> str | None:
        """The object's tag, if we wrote it. The tag is read first, so it is never that of a later holder."""
        tag = self.present_tag()
        try:
            return tag if self.path.fs.cat_file(self.path.path).startswith(self.token) else None
        except FileNotFoundError:
            return None

    def write_over(self, tag: str | None) -> bool:
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        content = self.token + uuid.uuid4().hex.encode()  # new each time, so that the tag changes
        try:
            self.tag = self.path.fs.pipe_file(self.path.path, content, **condition)["ETag"]
        except OSError as error:
            code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
            if code not in REFUSALS:
                raise
            self.tag = self.own_tag()  # a write whose answer was lost is sent again, and meets itself
        return self.tag is not None


@cache
def lease(path: Path, thread: int) -> Lease:
    return Lease(path)
