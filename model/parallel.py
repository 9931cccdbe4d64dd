"""Using all cores from threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def in_parallel(function: Callable[[Job], Result], jobs: list[Job]) -> list[Result]:
    """For functions that release the interpreter's lock."""
    if len(jobs) == 1:
        return [function(jobs[0])]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, jobs))
