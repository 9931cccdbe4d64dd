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
from cassim.pipeline.runner.retraining import NothingNew, continue_served, plan_retraining
from cassim.pipeline.runner.runner import Runner
from cassim.pipeline.settings import Settings, check
from cassim.pipeline.storage.remote import storage_errors

RETRAINING_TAG = "cassim/retraining"
HIDDEN_TAG = ".dagster/"  # the UI shows no tag that begins so


@contextmanager
def plain_failures() -> Iterator[None]:
    """Turn what a user can mend into a failure that Dagster shows as its one sentence."""
    try:
        yield
    except CassimError as error:
        raise Failure(str(error), allow_retries=False) from None
    except storage_errors() as error:
        raise Failure(f"Cannot read or write a file: {error}.") from None


def settings_resource(name: str, given: Settings, continues_served: bool) -> ConfigurableResource:
    """Gives each run a `Runner`, and keeps other runs out of its output folder until it ends.

    The fields' defaults are the settings as they are now, so that a run which names only some of them keeps the rest.
    """
    shown = continue_served(given) if continues_served else given

    def settle(config: dict[str, Any], is_retraining: bool) -> Settings:
        """What is served may have changed since the defaults were shown, so only the differences count as given."""
        changed = {name: value for name, value in config.items() if value != getattr(shown, name)}
        asked = check(Settings, given.model_dump(exclude_unset=True) | changed)
        if is_retraining and asked.previous is None:  # launched by hand, since the schedule plans its own runs
            return plan_retraining(asked)
        return continue_served(asked) if continues_served or is_retraining else asked

    class RunnerResource(ConfigurableResource):
        def create_resource(self, context: InitResourceContext) -> Runner:
            assert context.instance and context.run
            # Kept with the run, since its steps may be in other processes, and its last one changes what is served.
            tags = (context.instance.get_run_by_id(context.run.run_id) or context.run).tags
            tag = f"{HIDDEN_TAG}cassim/{context.run.run_id}/{name}"
            if tag in tags:
                return Runner(Settings.model_validate_json(tags[tag]))
            settings = settle({field: getattr(self, field) for field in Settings.model_fields}, RETRAINING_TAG in tags)
            context.instance.add_run_tags(context.run.run_id, {tag: settings.model_dump_json()})
            return Runner(settings)

        @contextmanager
        def yield_for_execution(self, context: InitResourceContext) -> Iterator[Runner | NothingNew]:
            with ExitStack() as held:
                try:
                    with plain_failures():
                        runner = self.create_resource(context)
                        held.enter_context(runner.alone())
                except NothingNew as reason:
                    yield reason
                else:
                    yield runner

    fields: dict[str, Any] = {
        name: (field.annotation, Field(getattr(shown, name), description=field.description))
        for name, field in Settings.model_fields.items()
    }
    return create_model("CassimSettings", __base__=RunnerResource, **fields)()
