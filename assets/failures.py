"""Carrying the one sentence of an error that a user can mend into Dagster, and out again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import dagster as dg

from cassim.model.errors import CassimError
from cassim.pipeline.storage.remote import storage_errors

StepFailure = partial(dg.Failure, allow_retries=False)


class BadSetting(dg.DagsterError):
    """Refuses a launch. Dagster shows errors of its own kind as they are, and buries others under its own words."""


@contextmanager
def plain_failures(kind: Callable[[str], Exception] = StepFailure) -> Iterator[None]:
    try:
        yield
    except CassimError as error:
        raise kind(str(error)) from None
    except storage_errors() as error:
        raise dg.Failure(f"Cannot read or write a file: {error}.") from None


@contextmanager
def plain_errors() -> Iterator[None]:
    """The way back, for a job that runs in this process."""
    try:
        yield
    except (dg.Failure, dg.DagsterError) as error:
        cause = error.user_exception if isinstance(error, dg.DagsterUserCodeExecutionError) else error
        if not isinstance(cause, dg.Failure | BadSetting):
            raise
        raise CassimError(str(cause)) from None
