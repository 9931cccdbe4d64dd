"""What Dagster logs: the pipeline's progress, and nothing of its own."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from cassim.model.progress import log

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}  # a run config
NO_TELEMETRY = {"telemetry": {"enabled": False}}  # an instance's settings


def hide_debug_lines() -> None:
    """Dagster prints every event, unless each run's config says otherwise. The run's log in the UI keeps them all."""
    logging.disable(logging.DEBUG)


class Forwarder(logging.Handler):
    def __init__(self, target: logging.Logger) -> None:
        super().__init__()
        self.target = target

    def emit(self, record: logging.LogRecord) -> None:
        self.target.log(record.levelno, record.getMessage())


@contextmanager
def forwarding_logs(target: logging.Logger) -> Iterator[None]:
    handler, level = Forwarder(target), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
