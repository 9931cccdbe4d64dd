"""Showing the pipeline's progress in Dagster's event log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from cassim.model.progress import log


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
