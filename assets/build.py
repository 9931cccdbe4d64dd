"""Assembling the Dagster definitions for given settings."""

from dagster import Definitions, in_process_executor

from cassim.assets.checks import CHECKS
from cassim.assets.resource import RESOURCE, settings_resource
from cassim.assets.schedule import retraining_schedule
from cassim.assets.sensors import data_sensor, live_sensor
from cassim.assets.stage_assets import stage_asset
from cassim.pipeline.run.stages import STAGES
from cassim.pipeline.settings import Settings


def build_definitions(settings: Settings) -> Definitions:
    return Definitions(
        assets=[stage_asset(stage) for stage in STAGES],
        asset_checks=CHECKS,
        schedules=[retraining_schedule(settings)],
        sensors=[data_sensor(settings), live_sensor(settings)],
        resources={RESOURCE: settings_resource(settings)},
        executor=in_process_executor,  # a process for each step would import PyTorch each time
    )
