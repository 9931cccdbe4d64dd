"""From the scored model to the served one: compare it with its predecessor, refit it on everything, promote it."""

from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cassim.model.cascades import cut
from cassim.model.errors import CassimError
from cassim.model.forecaster import forecaster_class
from cassim.model.metrics import score
from cassim.model.options import Options
from cassim.model.storage import Arrays, world_from_arrays
from cassim.pipeline.cascades import cascade_arrays, positions
from cassim.pipeline.evaluation import compare
from cassim.pipeline.run.store import stamp_of
from cassim.pipeline.serve.versions import Version, promote, write_version
from cassim.pipeline.settings import Settings
from cassim.pipeline.splits import with_role
from cassim.pipeline.text.embed import encoder_identity
from cassim.pipeline.text.space import embed_in_space

LIBRARIES = ("cassim", "numba", "numpy", "polars", "scikit-learn", "torch", "torch-geometric", "transformers")
MIN_COMPARED = 10
CLEARLY_WORSE = 0.1  # by more than this share, with the whole bootstrap interval on the worse side


def compare_with_previous(
    posts: pl.DataFrame,
    users: pl.DataFrame,
    cascades: pl.DataFrame,
    splits: pl.DataFrame,
    plan: dict[str, Any],
    test_scores: pl.DataFrame,
    *,
    model: str,
    previous: Version | None,
    cache: Path,
    device: str,
) -> dict[str, Any]:
    """Score the previous version on the test messages that were posted after all that it knows."""
    if previous is None:
        return {"worse": False, "verdict": "This is not a retraining, so there is no version to compare with."}
    task, times = previous.world.task, plan["microseconds"]
    if task.horizon != times["horizon"]:
        return {"worse": False, "verdict": f"Not compared: {previous.name} forecasts another horizon."}
    arrays = cascade_arrays(posts, cascades)
    messages = np.flatnonzero(
        (splits["role"] == "test").to_numpy() & splits["scored"].to_numpy() & (arrays.posted_at > task.end)
    )
    if len(messages) < MIN_COMPARED:
        verdict = f"Not compared: only {len(messages)} test messages are newer than {previous.name}."
        return {"worse": False, "verdict": verdict}

    index = positions(users["user_id"], previous.user_ids)
    index = np.where(index >= 0, index, len(previous.user_ids)).astype(np.int32)
    recent = arrays.take(messages)
    recent = recent._replace(
        user=index[recent.user], text=embed_in_space(posts[messages], previous, None, cache, device)
    )
    rows = np.arange(len(messages))
    examples = cut(recent, rows, np.full(len(rows), times["observe"]), np.full(len(rows), task.horizon))
    forecaster = previous.forecaster(device)
    forecast = forecaster.predict(previous.world, examples.cases._replace(message=np.full(len(rows), -1)))
    served = pl.DataFrame(score(forecast, examples, forecaster.predicts), nan_to_null=True)
    candidate = posts[messages].join(test_scores.filter(model=model), on="message_id", maintain_order="left")

    figures = {
        name: difference | {"candidate": candidate[name].to_numpy(), "served": served[name].to_numpy()}
        for name, difference in compare(candidate, served).items()
    }
    return judge(figures, previous.name, len(messages))


def judge(figures: dict[str, dict[str, Any]], served: str, messages: int) -> dict[str, Any]:
    worse = []
    for name, figure in figures.items():
        figure |= {side: float(np.nanmean(figure[side])) for side in ("candidate", "served")}
        sign = 1 if name == "msle" else -1
        if (
            min(sign * figure["low"], sign * figure["high"]) > 0
            and sign * figure["difference"] > CLEARLY_WORSE * figure["served"]
        ):
            worse.append(f"{name} {figure['candidate']:.3f} against {figure['served']:.3f}")
    verdict = f"The candidate is {'' if worse else 'not '}clearly worse than {served} on {messages} recent messages"
    return {
        "worse": bool(worse),
        "verdict": verdict + (f" ({', '.join(worse)})." if worse else "."),
        "figures": figures,
    }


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
    settings: Settings,
    fingerprint: str,
    checkpoints: Path,
    out: Path,
) -> dict[str, Any]:
    """Refit on everything known, store that as a new version, and serve it."""
    if comparison["worse"]:
        raise CassimError(f"{comparison['verdict']} It was not promoted, and the served version stays.")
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
            "settings": settings.model_dump(),
            "data_fingerprint": stamp_of(out / "raw_data.json"),
            "encoder": encoder_identity(settings.encoder),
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
        }
        version = write_version(out / "models", manifest, files)
    promote(version)
    return {"version": name, "as_of": as_of.isoformat(), "model": model}
