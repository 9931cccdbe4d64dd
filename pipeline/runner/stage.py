"""A stage is a plain function. Its signature says what it depends on, so its fingerprint cannot miss anything."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import polars as pl


@dataclass(frozen=True)
class Stage:
    """Positional parameters name upstream tables, and keyword-only ones name settings.

    With several files, the function returns an object with an attribute for each.
    """

    group: str
    function: Callable[..., Any]
    files: dict[str, str]  # each file that it writes, and what that holds
    holds: Callable[[Path], bool] = lambda out: True  # for a result that also depends on what is served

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

    @property
    def settings(self) -> list[str]:
        parameters = inspect.signature(self.function).parameters.values()
        return [each.name for each in parameters if each.kind == each.KEYWORD_ONLY]
