"""Retraining every three months."""

from dagster import (
    DefaultScheduleStatus,
    RunRequest,
    ScheduleDefinition,
    ScheduleEvaluationContext,
    SkipReason,
    define_asset_job,
    schedule,
)

from cassim.assets.namespace import Namespace
from cassim.assets.resource import RETRAINING_TAG, plain_failures
from cassim.pipeline.runner.retraining import NO_DATA, NothingNew, continue_served, plan_retraining
from cassim.pipeline.runner.stages import PRODUCER
from cassim.pipeline.settings import Settings


def retraining_schedule(settings: Settings, namespace: Namespace) -> ScheduleDefinition:
    tags = namespace.queue("assets") | {RETRAINING_TAG: "true"}

    @schedule(
        name=namespace.name("quarterly_retraining"),
        job=define_asset_job(namespace.name("retrain"), namespace.assets(*PRODUCER), run_tags=tags),
        cron_schedule="0 0 1 1,4,7,10 *",
        execution_timezone="UTC",
        default_status=DefaultScheduleStatus.RUNNING,
    )
    def quarterly_retraining(context: ScheduleEvaluationContext) -> RunRequest | SkipReason:
        """Adds a profile snapshot to the served version's, retrains, and promotes the result unless it is worse."""
        now = settings.model_copy(update={"as_of": context.scheduled_execution_time.isoformat()})
        with plain_failures():
            if continue_served(now).data is None and not settings.allow_simulated:
                return SkipReason(NO_DATA)
            try:
                return RunRequest(run_config=namespace.run_config(plan_retraining(now)))
            except NothingNew as reason:
                return SkipReason(str(reason))

    return quarterly_retraining
