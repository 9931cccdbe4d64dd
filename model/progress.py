"""Progress of long steps, as log lines: they read well in a terminal, in CI and in the Dagster UI."""

import logging
import time

log = logging.getLogger("cassim")


class Progress:
    """Logs how far a step has come, at most once every few seconds."""

    def __init__(self, label: str, total: int, every: float = 10.0) -> None:
        self.label, self.total, self.every = label, total, every
        self.done = 0
        self.last = time.monotonic()

    def advance(self, count: int = 1, note: str = "") -> None:
        self.done += count
        if time.monotonic() - self.last >= self.every:
            self.last = time.monotonic()
            log.info("%s: %s of %s %s", self.label, f"{self.done:,}", f"{self.total:,}", note)
