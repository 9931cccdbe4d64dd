"""What the child processes of the crash tests do."""

import os
import resource
import signal
import sys
from pathlib import Path

from operating import changed, model_tables, train

from cassim.assets.launch import materialize
from cassim.model.errors import CassimError
from cassim.model.files import PARTIAL_SUFFIX


def train_until_killed(settings, journal, wanted=""):
    """Die by SIGKILL at the first write that `journal` does not list: when its content is written but not in place.

    Each attempt so gets one write further. A checkpoint is written after every epoch, and those count as one write:
    the kill comes at the second, when one epoch is safe and another is lost.
    """
    visited, checkpoints = journal.read_text().splitlines(), set()

    def die_before_renaming(event, arguments):
        if event == "os.rename" and PARTIAL_SUFFIX in str(arguments[0]):
            parts = Path(arguments[1]).relative_to(settings.out).parts
            target = "/".join(part for part in parts if not part.endswith(PARTIAL_SUFFIX))
            if parts[0] == "checkpoints" and target not in checkpoints:
                checkpoints.add(target)
            elif target not in visited and target.startswith(wanted):
                journal.write_text("\n".join([*visited, target]))
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(die_before_renaming)
    train(settings)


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
