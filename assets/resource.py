"""The settings as a Dagster resource, which is what puts them in the launchpad."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field, create_model

from cassim.assets.failures import BadSetting, plain_failures
from cassim.assets.namespace import Namespace
from cassim.pipeline.runner.retraining import NoData, NothingNew, continue_served, plan_retraining
from cassim.pipeline.runner.runner import Runner
from cassim.pipeline.settings import Settings, check

RETRAINING_JOB = "retrain"


def settings_resource(namespace: Namespace, given: Settings, continues_served: bool) -> dg.ResourceDefinition:
    """Gives each run a `Runner`, and keeps other runs out of its output folder until it ends."""
    shown = continue_served(given) if continues_served else given
    fields: dict[str, Any] = {
        setting: (field.annotation, Field(getattr(shown, setting), description=field.description))
        for setting, field in Settings.model_fields.items()
    }
    launchpad = create_model("CassimSettings", __base__=dg.Config, **fields).to_config_schema().as_field()

    def settle(changes: dict[str, Any], is_retraining: bool = False) -> Settings:
        asked = check(Settings, given.model_dump(exclude_unset=True) | changes)
        if is_retraining and asked.previous is None:  # launched by hand, since the schedule plans its own runs
            return plan_retraining(asked)
        return continue_served(asked) if continues_served or is_retraining else asked

    def checked_changes(config: dict[str, Any]) -> dict[str, Any]:
        """Dagster calls this before it creates a run. A run that failed would mark all its assets as failed."""
        # What is served may have changed since the defaults were shown, so only the differences count as given.
        changes = {setting: value for setting, value in config.items() if value != getattr(shown, setting)}
        culprits = f" (This run changes {', '.join(changes)}.)" if changes else ""
        with plain_failures(lambda sentence: BadSetting(sentence + culprits)):
            Runner(settle(changes)).try_settings()
        return changes

    def settings_of_run(context: dg.InitResourceContext) -> Settings:
        """Kept with the run, since its steps may be in other processes, and its last one changes what is served."""
        assert context.instance and context.run
        tags = (context.instance.get_run_by_id(context.run.run_id) or context.run).tags
        tag = f".dagster/cassim/{context.run.run_id}/{namespace.resource}"  # the UI shows no tag that begins so
        if tag in tags:
            return Settings.model_validate_json(tags[tag])
        settings = settle(context.resource_config, context.run.job_name == namespace.name(RETRAINING_JOB))
        context.instance.add_run_tags(context.run.run_id, {tag: settings.model_dump_json()})
        return settings

    @dg.resource(description="The settings of `cassim run`.")
    def open_runner(context: dg.InitResourceContext) -> Iterator[Runner | NothingNew]:
        with plain_failures():
            try:
                runner = Runner(settings_of_run(context))
            except (NothingNew, NoData) as reason:
                yield NothingNew(reason)
            else:
                with runner.alone():
                    yield runner

    return open_runner.configured(checked_changes, launchpad)
