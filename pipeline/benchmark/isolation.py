"""A process for each fit, so that its peak memory is its own, and running out of memory ends nothing else."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from cassim.model.progress import log

Result = TypeVar("Result")
# Imported once, by the server that forks the fits: no fit is timed importing them, and each starts equally large.
PRELOADED = [
    "cassim.pipeline.benchmark.uninterrupted",
    "cassim.pipeline.benchmark.fitting",
    "cassim.model.forecasters.cassim",
]
PRELOADED += ["torch._dynamo", "sklearn.ensemble"]


class Died(Exception):
    """The process ended without a result."""


def in_own_process(function: Callable[..., Result], *arguments: Any) -> Result:
    if sys.platform == "win32":
        processes = multiprocessing.get_context("spawn")
    else:
        processes = multiprocessing.get_context("forkserver")  # polars does not survive a plain fork
        processes.set_forkserver_preload(PRELOADED)
    multiprocessing.current_process().daemon = False  # a Dask worker's may have no children; ours end with it anyway
    receiver, sender = processes.Pipe(duplex=False)
    process = processes.Process(target=work, args=(sender, log.getEffectiveLevel(), function, arguments))
    with receiver:
        with sender:
            process.start()
        try:
            return receiver.recv()
        except EOFError:
            process.join()
            if sys.platform != "win32" and process.exitcode == -signal.SIGKILL:
                raise Died("Its process was killed, most likely for want of memory.") from None
            raise Died(f"Its process ended with status {process.exitcode}: the log says why.") from None
        finally:
            process.kill()
            process.join()


def work(sender: Connection, log_level: int, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on
    threading.Thread(target=end_with_parent, daemon=True).start()
    log.addHandler(logging.StreamHandler())
    log.setLevel(log_level)
    sender.send(function(*arguments))


def end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def peak_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
