"""A stage is a plain function, with the files that it writes and the arguments that it takes."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import polars as pl

from cassim.pipeline.runner.workspace import Workspace


@dataclass(frozen=True)
class Stage:
    """As in Dagster, the function's positional parameters name the upstream tables.

    With several files, it returns an object with an attribute for each.
    """

    group: str  # its place in the asset graph; those in "figures" have no asset of their own
    function: Callable[..., Any]
    files: dict[str, str]  # each file that it writes, and what that holds
    settings: Callable[[Workspace], dict[str, Any]] = lambda run: {}  # keyword arguments that decide its result
    context: Callable[[Workspace], dict[str, Any]] = lambda run: {}  # the others, such as where to cache
    state: Callable[[Workspace], object] = lambda run: None  # whatever else decides it, such as the input files
    holds: Callable[[Path], bool] = lambda out: True  # for a result that also depends on what is served
    resumes: bool = False  # it takes `checkpoints`

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def outputs(self) -> dict[str, str]:
        return {PurePath(file).stem: file for file in self.files}

    @property
    def inputs(self) -> dict[str, bool]:
        """Each upstream table, and whether it is wanted lazily."""
        parameters = inspect.signature(self.function).parameters.values()
        return {each.name: each.annotation is pl.LazyFrame for each in parameters if each.kind != each.KEYWORD_ONLY}
