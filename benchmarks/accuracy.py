"""Accuracy on challenges: folders with `past/`, `live/`, `task.json` and `answers.parquet`.

Each model is trained by `cassim run` on the past and asked by `cassim predict` about the live messages. A variant,
such as `cassim-plus:without=simulation` or `cassim:budget=64`, is instead fitted once on the last run's tables.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

from cassim import Predictor
from cassim.model.forecasters import metrics
from cassim.model.forecasters.base import forecaster_class, rank_users
from cassim.model.forecasters.registry import options_for
from cassim.pipeline.training.splits import with_role

CASSIM = str(Path(sys.executable).with_name("cassim"))
FIGURES = ("msle", "map100", "recall100", "frontier_recall", "coverage80", "interval_score")


def by_command(challenge: Path, task: dict, model: str, run: Path, out: Path) -> None:
    windows = ["--observe", task["observe"], "--horizon", task["horizon"], "--protocol", task["split"]]
    train = ["run", challenge / "past", "--out", run, "--model", model, *windows]
    for arguments in (train, ["predict", challenge / "live", "--from", run, "--out", out, "--age", task["observe"]]):
        subprocess.run([CASSIM, *arguments], check=True, stdout=subprocess.DEVNULL)


def by_variant(challenge: Path, task: dict, variant: str, run: Path, out: Path) -> None:
    model, changes = variant.split(":")
    predictor, splits = Predictor(run), pl.read_parquet(run / "splits.parquet")
    pairs = (change.split("=") for change in changes.split(",") if change)
    values = {
        name: tuple(value.split("+")) if name == "without" else int(value) if value.isdigit() else value
        for name, value in pairs
    }
    options = options_for(model, **predictor.version.manifest.settings | values)
    predictor.forecaster = forecaster_class(model)(options)
    # cassim-plus does not stop early, so it can learn from the validation messages too, as its served version does.
    roles = ["train", "test", "later"] + ["validation"] * (model == "cassim-plus")
    predictor.forecaster.fit(predictor.version.world, with_role(splits, *roles), with_role(splits, "validation"))
    predictor.predict(challenge / "live", age=task["observe"]).write(out)


def score(challenge: Path, out: Path) -> tuple[dict[str, np.ndarray], float]:
    """Each message's scores, and the calibration error of the top 100."""
    answers = pl.read_parquet(challenge / "answers.parquet").select("message_id", "user_id", hit=True)
    sizes = pl.read_parquet(out / "sizes.parquet").with_row_index("case")
    new = (
        sizes.join(answers.group_by("message_id").len(), on="message_id", how="left", maintain_order="left")["len"]
        .fill_null(0)
        .to_numpy()
    )
    adopters = pl.read_parquet(out / "adopters.parquet").join(sizes, on="message_id").sort("case", "user_id")
    adopters = adopters.join(answers, on=["message_id", "user_id"], how="left", maintain_order="left")
    ranking = rank_users(
        adopters["case"].to_numpy(), np.arange(len(adopters)), adopters["probability"].to_numpy(), len(sizes)
    )
    hit, top = adopters["hit"].fill_null(False).to_numpy()[ranking.user], ranking.rank < metrics.TOP
    scores = metrics.size_scores(
        *(sizes[name].to_numpy() for name in ("size", "size_low", "size_high")), sizes["observed"].to_numpy() + new
    )
    return scores | metrics.ranking_scores(ranking, hit, new), metrics.calibration_error(
        ranking.probability[top], hit[top]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("challenges", nargs="+", type=Path)
    parser.add_argument("--models", nargs="+", default=["cassim-plus", "cassim", "boosted-trees", "naive"])
    parser.add_argument(
        "--out", type=Path, default=Path("runs/accuracy"), help="forecasts found here are scored again, not remade"
    )
    arguments = parser.parse_args()
    for challenge in arguments.challenges:
        task, first = json.loads((challenge / "task.json").read_text()), None
        for model in arguments.models:
            run, out = arguments.out / challenge.name, arguments.out / f"{challenge.name}-live" / model
            started = time.perf_counter()
            if not out.exists():
                (by_variant if ":" in model else by_command)(challenge, task, model, run, out)
            seconds = time.perf_counter() - started
            scores, calibration = score(challenge, out)
            line = " ".join(f"{name} {np.nanmean(scores[name]):.4f}" for name in FIGURES)
            print(
                f"{challenge.name} {model}: {line} calibration_error {calibration:.3f} in {seconds:.0f} s", flush=True
            )
            if first:
                differences = {
                    name: np.round(metrics.paired_difference(first[name], scores[name]), 4).tolist()
                    for name in FIGURES[:2]
                }
                print(f"  {arguments.models[0]} minus this, with a 95% interval: {differences}", flush=True)
            first = first or scores


if __name__ == "__main__":
    main()
