"""Progress of long steps, as log lines: they read well in a terminal, in CI and in the Dagster UI."""

import logging
import time

log = logging.getLogger("cassim")
QUIET_SECONDS = 10


class Progress:
    """Logs how far a step has come, at most once every few seconds."""

    def __init__(self, label: str, total: int) -> None:
        self.label, self.total = label, total
        self.done = 0
        self.last = time.monotonic()

    def advance(self, count: int = 1, note: str = "") -> None:
        self.done += count
        if time.monotonic() - self.last >= QUIET_SECONDS:
            self.last = time.monotonic()
            log.info("%s: %s of %s %s", self.label, f"{self.done:,}", f"{self.total:,}", note)
