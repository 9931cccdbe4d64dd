"""Retraining every three months."""

from dagster import (
    AssetSelection,
    DefaultScheduleStatus,
    RunRequest,
    ScheduleDefinition,
    ScheduleEvaluationContext,
    SkipReason,
    define_asset_job,
    schedule,
)

from cassim.assets.resource import plain_failures, queue, run_config
from cassim.pipeline.serve.retraining import NO_DATA, NothingNew, continue_served, plan_retraining
from cassim.pipeline.settings import Settings

retrain = define_asset_job("retrain", AssetSelection.all(), run_tags=queue("assets"))


def retraining_schedule(settings: Settings) -> ScheduleDefinition:
    @schedule(
        job=retrain,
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
                return RunRequest(run_config=run_config(plan_retraining(now)))
            except NothingNew as reason:
                return SkipReason(str(reason))

    return quarterly_retraining
