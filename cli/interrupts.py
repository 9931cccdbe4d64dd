"""Ending on Ctrl-C with status 130 and no traceback, whatever a library makes of the interruption."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

INTERRUPTED = 128 + signal.SIGINT  # the status that shells give it


@contextmanager
def quiet_interrupts() -> Iterator[None]:
    pressed = False

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True  # an extension module that is loading reports an ImportError instead, with no cause
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # as it is for a script's background job
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = exit_if_interrupted
    try:
        yield
    except BaseException as error:
        if (pressed and not isinstance(error, SystemExit)) or is_interruption(error):
            sys.exit(INTERRUPTED)
        raise


def is_interruption(error: BaseException | None) -> bool:
    """Whether Ctrl-C led to the error. During a step, Dagster handles the signal and raises a type of its own."""
    dagster = sys.modules.get("dagster")
    kinds = (KeyboardInterrupt, getattr(dagster, "DagsterExecutionInterruptedError", KeyboardInterrupt))
    while error is not None and not isinstance(error, kinds):
        error = error.__cause__ or error.__context__
    return error is not None


def exit_if_interrupted(unraisable: Any) -> None:
    """In a finalizer or a callback from C, Python would print the interruption and go on. A kill is safe."""
    if is_interruption(unraisable.exc_value):
        os._exit(INTERRUPTED)
    sys.__unraisablehook__(unraisable)
