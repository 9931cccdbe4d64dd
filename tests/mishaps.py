"""What the child processes of the crash tests do."""

import os
import resource
import signal
import sys
from pathlib import Path

from operating import changed, model_tables, train
from s3fs import S3FileSystem

import cassim
from cassim.assets.launch import materialize
from cassim.model.errors import CassimError
from cassim.pipeline.storage import locks
from cassim.pipeline.storage.files import PARTIAL_SUFFIX
from cassim.pipeline.storage.remote import locate


def train_until_killed(settings, journal, wanted=""):
    die_at_a_new_write(settings.out, journal, wanted)
    train(settings)


def forget_until_killed(out, journal, user):
    die_at_a_new_write(out, journal, "")
    cassim.forget(out, users=user)


def die_at_a_new_write(out, journal, wanted):
    """Die by SIGKILL at the first write that `journal` does not list: when its content is written but not in place.

    Each attempt so gets one write further. A checkpoint is written after every epoch, and those count as one write:
    the kill comes at the second, when one epoch is safe and another is lost.
    """
    visited, checkpoints = journal.read_text().splitlines(), set()

    def die_before_renaming(event, arguments):
        if event == "os.rename" and PARTIAL_SUFFIX in str(arguments[0]):
            parts = Path(arguments[1]).relative_to(out).parts
            target = "/".join(part for part in parts if not part.endswith(PARTIAL_SUFFIX))
            if parts[0] == "checkpoints" and target not in checkpoints:
                checkpoints.add(target)
            elif target not in visited and target.startswith(wanted):
                journal.write_text("\n".join([*visited, target]))
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(die_before_renaming)


def train_on_s3_until_killed(environment, settings, journal):
    """As `train_until_killed`, where a write is an upload."""
    os.environ.update(environment)
    locks.EXPIRY_SECONDS, locks.POLL_SECONDS = 0, 0.01  # every earlier holder is dead
    visited, upload = journal.read_text().splitlines(), S3FileSystem._put_file

    async def die_or_upload(storage, source, target, **options):
        if target not in visited and "/models/" in target:
            journal.write_text("\n".join([*visited, target]))
            os.kill(os.getpid(), signal.SIGKILL)
        await upload(storage, source, target, **options)

    S3FileSystem._put_file = die_or_upload
    train(settings)


def count_in_turns(environment, lock, counter):
    os.environ.update(environment)
    locks.POLL_SECONDS = 0.01
    for _ in range(10):
        with locks.locked(locate(lock)):
            locate(counter).write_text(str(int(locate(counter).read_text()) + 1))


def train_under_size_limits(settings, limits, results):
    _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    messages = []
    for limit in limits:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, hard))
        try:
            train(settings)
        except CassimError as error:
            messages.append(str(error))
        resource.setrlimit(resource.RLIMIT_FSIZE, (hard, hard))
    results.put(messages)


def run_together(settings, barrier):
    barrier.wait()
    materialize(settings, model_tables())


def promote_until(settings, stop):
    """Make and promote one version after another, each with other forecasts."""
    for threshold in range(10, 1000):
        train(changed(settings, threshold=threshold))
        if stop.is_set():
            return
