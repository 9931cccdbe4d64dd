"""Timing one call, with the peak memory of this process and its children while it runs."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Row:
    label: str
    seconds: float
    items: float
    unit: str
    peak_gb: float

    @property
    def rate(self) -> float:
        return self.items / self.seconds


def resident_bytes() -> int:
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def measure(label: str, function: Callable[[], object], items: float = 1, unit: str = "runs") -> Row:
    peak = resident_bytes()
    finished = threading.Event()

    def watch() -> None:
        nonlocal peak
        while not finished.wait(0.2):
            peak = max(peak, resident_bytes())

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    try:
        function()
    finally:
        seconds = time.perf_counter() - started
        finished.set()
    return Row(label, seconds, items, unit, max(peak, resident_bytes()) / 1e9)


def show(rows: Iterable[Row]) -> None:
    for row in rows:
        rate = f"{row.rate:12,.2f} {row.unit}/s" if row.items != 1 else ""
        print(f"{row.label:<64}{row.seconds:10.3f} s {row.peak_gb:6.2f} GB {rate}", flush=True)
