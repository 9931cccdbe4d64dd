"""Whether a candidate may be served: how it does against the previous version, and against the naive forecaster."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cassim.model.arrays import Arrays
from cassim.model.cascades import Examples
from cassim.model.forecaster import Forecaster, forecaster_class
from cassim.model.metrics import score
from cassim.model.options import Options
from cassim.model.storage import world_from_arrays
from cassim.model.world import World
from cassim.pipeline.evaluation import compare
from cassim.pipeline.serve.versions import Version
from cassim.pipeline.text.embed import encoder_identity
from cassim.pipeline.text.space import embed_in_space
from cassim.pipeline.training import before_test

MIN_COMPARED = 10
CLEARLY_WORSE = 0.1  # by more than this share, with the whole bootstrap interval on the worse side
WORSE_WHEN = {"msle": 1, "map100": -1}  # the sign of a difference for the worse


def compare_with_previous(
    posts: pl.DataFrame,
    users: pl.DataFrame,
    splits: pl.DataFrame,
    plan: dict[str, Any],
    world: Arrays,
    trained_model: Arrays,
    *,
    model: str,
    options: Options,
    previous: Version | None,
    encoder: str,
    cache: Path,
) -> dict[str, Any]:
    """Score the candidate and the previous version on the test messages posted after all that the previous knows."""
    if previous is None:
        return {"worse": False, "verdict": "There is no previous version to compare with."}
    everything, task = world_from_arrays(world), previous.world.task
    if task.horizon != everything.task.horizon:
        return {"worse": False, "verdict": f"Not compared: {previous.name} forecasts another horizon."}
    unseen = (pl.col("role") == "test") & pl.col("scored") & (pl.col("posted_at").dt.epoch("us") > task.end)
    messages = np.flatnonzero(splits.select(unseen).to_series().to_numpy())
    if len(messages) < MIN_COMPARED:
        verdict = f"Not compared: only {len(messages)} test messages are newer than {previous.name}."
        return {"worse": False, "verdict": verdict}

    # In years of data the test period begins before the previous version ends. The candidate must not lose for that.
    fit_end = max(plan["microseconds"]["fit_end"], task.end)
    known = before_test(everything, splits, {"microseconds": {"fit_end": fit_end}})
    examples = everything.examples(messages)
    candidate = score_forecaster(forecaster_class(model)(options, trained_model), known, examples)
    same_encoder = encoder if previous.manifest["encoder"] == encoder_identity(encoder) else None
    served = score_version(previous, examples, posts[messages], users["user_id"], same_encoder, cache, options.device)
    return judge(candidate, served, previous.name)


def score_forecaster(forecaster: Forecaster, world: World, examples: Examples) -> pl.DataFrame:
    forecast = forecaster.predict(world, examples.cases)
    return pl.DataFrame(score(forecast, examples, forecaster.predicts), nan_to_null=True)


def score_version(
    version: Version,
    examples: Examples,
    posts: pl.DataFrame,
    user_ids: pl.Series,
    encoder: str | None = None,
    cache: Path | None = None,
    device: str = "auto",
) -> pl.DataFrame:
    """A stored version's scores on messages that it has not seen, whose users are numbered as in `user_ids`."""
    index = version.index_of(user_ids)
    cases, outcomes = examples
    text = embed_in_space(posts, version, encoder, cache, device)
    cases = cases._replace(
        early=cases.early._replace(user=index[cases.early.user], text=text), message=np.full(cases.n, -1)
    )
    examples = Examples(cases, outcomes._replace(user=index[outcomes.user]))
    return score_forecaster(version.forecaster(device), version.world, examples)


def judge(candidate: pl.DataFrame, served: pl.DataFrame, served_name: str) -> dict[str, Any]:
    """From the two's scores on the same messages."""
    figures, worse = compare(candidate, served), []
    for name, figure in figures.items():
        figure |= {"candidate": candidate.select(pl.mean(name)).item(), "served": served.select(pl.mean(name)).item()}
        low, high, difference = (WORSE_WHEN[name] * figure[key] for key in ("low", "high", "difference"))
        if min(low, high) > 0 and difference > CLEARLY_WORSE * figure["served"]:
            worse.append(f"{name} {figure['candidate']:.3f} against {figure['served']:.3f}")
    against = f"clearly worse than {served_name} on {len(served)} recent messages"
    verdict = f"The candidate is not {against}."
    if worse:
        verdict = f"The candidate is {against} ({', '.join(worse)}), so it is not promoted."
    return {"worse": bool(worse), "verdict": verdict, "figures": figures}


def quality_verdict(metrics: dict[str, Any], enforced: bool) -> dict[str, Any]:
    """Whether the model's mean test scores are worse than the naive forecaster's, on sizes or on adopters."""
    model, naive = (metrics["scores"][name] for name in (metrics["model"], "naive"))
    worse = [
        f"{name} {model[name]:.3f} against {naive[name]:.3f}"
        for name, figure in metrics["against_naive"].items()
        if WORSE_WHEN[name] * figure["difference"] > 0
    ]
    verdict = "The model is no worse than the naive forecaster."
    if worse:
        consequence = ", so it is not promoted" if enforced else ""
        verdict = f"The model is worse than the naive forecaster ({', '.join(worse)}){consequence}."
    return {"worse": bool(worse), "verdict": verdict, "figures": metrics["against_naive"]}
