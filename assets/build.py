"""Assembling the Dagster definitions for given settings."""

from dagster import Definitions, in_process_executor

from cassim.assets.resource import settings_resource
from cassim.assets.stage_assets import RESOURCE, stage_asset
from cassim.pipeline.run.stages import STAGES
from cassim.pipeline.settings import Settings


def build_definitions(settings: Settings) -> Definitions:
    return Definitions(
        assets=[stage_asset(stage) for stage in STAGES],
        resources={RESOURCE: settings_resource(settings)},
        executor=in_process_executor,  # a process for each step would import PyTorch each time
    )
