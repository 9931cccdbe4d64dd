"""The names under which one instance of the pipeline stands in a Dagster deployment, beside anything else."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dagster as dg

from cassim.model.errors import CassimError
from cassim.pipeline.runner.runner import Runner
from cassim.pipeline.settings import Settings

QUEUE_TAG = "cassim/queue"


@dataclass(frozen=True)
class Namespace:
    prefix: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not all(re.fullmatch(r"[A-Za-z]\w*", part, re.ASCII) for part in self.prefix):
            raise CassimError(
                f"The key prefix cannot be {'/'.join(self.prefix)!r}: use letters, digits and _, with a letter first."
            )

    def key(self, table: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, table])

    def name(self, name: str) -> str:
        """For an op, group, job, schedule or sensor."""
        return "__".join([*self.prefix, name])

    def assets(self, *tables: str) -> dg.AssetSelection:
        return dg.AssetSelection.assets(*map(self.key, tables))

    def sensor(self, name: str, job: Any) -> Callable[..., dg.SensorDefinition]:
        return dg.sensor(name=self.name(name), job=job, default_status=dg.DefaultSensorStatus.RUNNING)

    def queue(self, name: str) -> dict[str, str]:
        """Tags for a job: `cassim ui` starts one run of each queue at a time."""
        return {QUEUE_TAG: self.name(name)}

    @property
    def resource(self) -> str:
        return self.name("cassim")

    def runner(self, context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext) -> Runner:
        return getattr(context.resources, self.resource)

    def run_config(self, settings: Settings) -> dict[str, Any]:
        return {"resources": {self.resource: {"config": settings.model_dump()}}}
