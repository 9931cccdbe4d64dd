"""Materializing the assets in this process: what `cassim run` and `cassim.run` do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from dagster import AssetCheckSeverity, AssetKey, DagsterEventType, DagsterInstance, Failure
from dagster._core.errors import DagsterAssetCheckFailedError, DagsterResourceFunctionError

from cassim.assets.build import build_definitions
from cassim.model.errors import CassimError
from cassim.pipeline.run import store
from cassim.pipeline.run.folder import claim, exclusively
from cassim.pipeline.run.stages import PRODUCER
from cassim.pipeline.settings import Settings, gather
from cassim.pipeline.sources import Data, Frames, save_frames

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
GATED = ("comparison", "served_model")


@dataclass(frozen=True)
class Run:
    """A finished run's output folder."""

    out: Path

    @property
    def metrics(self) -> dict[str, Any]:
        return store.read(self.out / "metrics.json")

    def table(self, name: str) -> pl.DataFrame:
        return store.read(self.out / f"{name}.parquet")


def run(
    data: Data | None = None, out: str | Path | None = None, *, config: str | Path | None = None, **settings: Any
) -> Run:
    """Train, score and store a model. `settings` are those of `cassim run`; without `data` it is simulated."""
    if not isinstance(data, Frames):
        return materialize(gather(Settings, config, data=data, out=out, **settings))
    gathered = gather(Settings, config, out=out, **settings)
    folder = Path(gathered.out).expanduser()
    claim(folder)
    with exclusively(folder):
        save_frames(data, folder / "frames")
        return materialize(gathered.model_copy(update={"data": str(folder / "frames")}))


def materialize(settings: Settings, tables: Sequence[str] | None = None) -> Run:
    """Bring the named tables, or all, up to date."""
    job = build_definitions(settings).resolve_implicit_global_asset_job_def()
    selection = [AssetKey(table) for table in tables] if tables else None
    with DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        try:
            job.execute_in_process(QUIET, instance, asset_selection=selection)
        except DagsterAssetCheckFailedError:
            if tables is None:  # the failure cut the run short, and the report is what explains it
                materialize(settings, [table for table in PRODUCER if table not in GATED])
            raise CassimError(failed_gate(instance)) from None
        except (Failure, DagsterResourceFunctionError) as error:
            failure = error if isinstance(error, Failure) else error.user_exception
            if not isinstance(failure, Failure):
                raise
            raise CassimError(failure.description) from None
    return Run(Path(settings.out).expanduser())


def failed_gate(instance: DagsterInstance) -> str | None:
    """What the check that stopped the instance's only run said."""
    (run_id,) = instance.get_run_ids()
    entries = instance.all_logs(run_id, DagsterEventType.ASSET_CHECK_EVALUATION)
    checks = (entry.get_dagster_event().asset_check_evaluation_data for entry in entries)
    return next(each.description for each in checks if not each.passed and each.severity == AssetCheckSeverity.ERROR)
