"""Retraining every three months."""

import dagster as dg

from cassim.assets.failures import plain_failures
from cassim.assets.graph import ASSETS
from cassim.assets.namespace import Namespace
from cassim.assets.resource import RETRAINING_JOB
from cassim.pipeline.runner.retraining import NoData, NothingNew, plan_retraining
from cassim.pipeline.settings import Settings


def retraining_schedule(settings: Settings, namespace: Namespace) -> dg.ScheduleDefinition:
    job = dg.define_asset_job(
        namespace.name(RETRAINING_JOB),
        namespace.assets(*ASSETS),
        description="Goes on from the served version with the data that is new, and does nothing if there is none.",
        run_tags=namespace.queue("assets"),
    )

    @dg.schedule(
        name=namespace.name("quarterly_retraining"),
        job=job,
        cron_schedule="0 0 1 1,4,7,10 *",
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def quarterly_retraining(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Adds a profile snapshot to the served version's, retrains, and promotes the result unless it is worse."""
        now = settings.model_copy(update={"as_of": context.scheduled_execution_time.isoformat()})
        with plain_failures():
            try:
                return dg.RunRequest(run_config=namespace.run_config(plan_retraining(now)))
            except (NothingNew, NoData) as reason:
                return dg.SkipReason(str(reason))

    return quarterly_retraining
