"""From the scored model to the served one: if it passes the gates, refit it on everything and promote it."""

from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

import polars as pl

from cassim.model.arrays import Arrays
from cassim.model.errors import CassimError
from cassim.model.forecaster import forecaster_class
from cassim.model.options import Options
from cassim.model.storage import world_from_arrays
from cassim.pipeline.durations import MICROSECOND, format_duration
from cassim.pipeline.privacy.forgotten import LIST
from cassim.pipeline.privacy.screen import Screen
from cassim.pipeline.run.store import stamp_of
from cassim.pipeline.serve.gates import quality_verdict
from cassim.pipeline.serve.versions import Version, promote, write_version
from cassim.pipeline.settings import Settings
from cassim.pipeline.splits import with_role
from cassim.pipeline.text.embed import encoder_identity

LIBRARIES = ("cassim", "numba", "numpy", "polars", "scikit-learn", "torch", "torch-geometric", "transformers")


def release(
    world: Arrays,
    users: pl.DataFrame,
    splits: pl.DataFrame,
    text_space: Arrays,
    profile_network: Arrays,
    topics: pl.DataFrame,
    trained_model: Arrays,
    metrics: dict[str, Any],
    comparison: dict[str, Any],
    *,
    model: str,
    options: Options,
    serve: bool,
    quality_gate: bool,
    settings: Settings,
    screen: Screen,
    fingerprint: str,
    checkpoints: Path,
    out: Path,
) -> dict[str, Any]:
    """Refit on everything known, store that as a new version, and serve it."""
    for verdict in [comparison, quality_verdict(metrics, quality_gate)] if quality_gate else [comparison]:
        if verdict["worse"]:
            raise CassimError(verdict["verdict"])
    everything = world_from_arrays(world)
    as_of = datetime.fromtimestamp(everything.task.end / 1e6, UTC)
    name = f"{as_of:%Y-%m-%d}-{fingerprint[:8]}"
    if (out / "models" / name).exists():
        version = Version.open(out / "models" / name)
    else:
        forecaster = forecaster_class(model)(options, trained_model, checkpoints)
        forecaster.refit(everything, with_role(splits, "train", "validation", "test", "later"))
        manifest = {
            "name": name,
            "as_of": as_of.isoformat(),
            "created_at": datetime.now(UTC).isoformat(),
            "model": model,
            "options": asdict(options),
            "settings": settings.absolute().model_dump(),
            "windows": {
                "observe": metrics["observe"],
                "horizon": metrics["horizon"],
                "profile_window": format_duration(everything.task.profile_window * MICROSECOND),
            },
            "data_fingerprint": stamp_of(out / "raw_data.json"),
            "encoder": encoder_identity(settings.encoder),
            "pseudonym_key": screen.key_name,
            "libraries": {library: installed(library) for library in LIBRARIES},
            "metrics": metrics,
            "comparison": comparison,
        }
        files = {
            "world.safetensors": world,
            "weights.safetensors": forecaster.state,
            "text_space.safetensors": text_space,
            "profile_network.safetensors": profile_network,
            "users.parquet": users,
            "messages.parquet": splits.select("message_id").with_row_index("message").sort("message_id"),
            "topics.parquet": topics,
            LIST: screen.forgotten.table,
        }
        version = write_version(out, manifest, files)
    if serve:
        promote(out, version, settings.previous)
    return {"version": name, "as_of": as_of.isoformat(), "model": model}
