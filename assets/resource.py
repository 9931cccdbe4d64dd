"""The settings as a Dagster resource, which is what puts them in the launchpad."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from dagster import (
    ConfigurableResource,
    Failure,
    InitResourceContext,
)
from pydantic import Field, create_model

from cassim.model.errors import CassimError
from cassim.model.remote import storage_errors
from cassim.pipeline.run.runner import Runner
from cassim.pipeline.settings import Settings, check


@contextmanager
def plain_failures() -> Iterator[None]:
    """Turn what a user can mend into a failure that Dagster shows as its one sentence."""
    try:
        yield
    except CassimError as error:
        raise Failure(str(error), allow_retries=False) from None
    except storage_errors() as error:
        raise Failure(f"Cannot read or write a file: {error}.") from None


class RunnerResource(ConfigurableResource):
    """Gives each run a `Runner`, and keeps other runs out of its output folder until it ends."""

    def create_resource(self, context: InitResourceContext) -> Runner:
        return Runner(check(Settings, {name: getattr(self, name) for name in Settings.model_fields}))

    @contextmanager
    def yield_for_execution(self, context: InitResourceContext) -> Iterator[Runner]:
        with ExitStack() as held:
            with plain_failures():
                runner = self.create_resource(context)
                held.enter_context(runner.alone())
            yield runner


def settings_resource(settings: Settings) -> ConfigurableResource:
    """The settings are the fields' defaults, so that a run which names only some of them keeps the rest."""
    fields: dict[str, Any] = {
        name: (field.annotation, Field(getattr(settings, name), description=field.description))
        for name, field in Settings.model_fields.items()
    }
    return create_model("CassimSettings", __base__=RunnerResource, **fields)()
