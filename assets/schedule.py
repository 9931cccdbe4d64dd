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

from cassim.assets.resource import RETRAINING_TAG, plain_failures
from cassim.assets.scope import Scope
from cassim.pipeline.run.stages import PRODUCER
from cassim.pipeline.serve.retraining import NO_DATA, NothingNew, continue_served, plan_retraining
from cassim.pipeline.settings import Settings


def retraining_schedule(settings: Settings, scope: Scope) -> ScheduleDefinition:
    tags = scope.queue("assets") | {RETRAINING_TAG: "true"}

    @schedule(
        name=scope.name("quarterly_retraining"),
        job=define_asset_job(scope.name("retrain"), scope.assets(*PRODUCER), run_tags=tags),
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
                return RunRequest(run_config=scope.run_config(plan_retraining(now)))
            except NothingNew as reason:
                return SkipReason(str(reason))

    return quarterly_retraining
