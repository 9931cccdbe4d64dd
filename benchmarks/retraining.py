"""Accuracy with and without retraining, by replaying the quarters of your data.

Each quarter's messages are forecast twice: by the version that is served when the quarter begins, and by the first
version, which is never retrained. `python -m benchmarks.retraining DATA --first 2014-10-01 --observe 1h --horizon 7d`
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
import polars as pl
import typer

from cassim.assets.launch import materialize
from cassim.cli.flags import with_flags
from cassim.model.data.cascades import cut
from cassim.model.errors import CassimError
from cassim.pipeline.ingest.reading import Ingested, ingest
from cassim.pipeline.ingest.sources import reading_arguments
from cassim.pipeline.runner.retraining import NothingNew, plan_retraining
from cassim.pipeline.runner.stages import stages_for
from cassim.pipeline.serving.promotion import score_version
from cassim.pipeline.serving.served import find_version
from cassim.pipeline.settings import Settings, gather
from cassim.pipeline.storage import store
from cassim.pipeline.storage.versions import Version
from cassim.pipeline.training.cascades import cascade_arrays, index_cascades, list_users
from cassim.pipeline.training.evaluation import COMPARED, compare

SIDES = ("retrained", "never retrained")
TABLES = [table for stage in stages_for("served_model") for table in stage.outputs]


def retrain(settings: Settings, as_of: datetime) -> str:
    """Do what the schedule would have done. Returns what came of it."""
    try:
        planned = plan_retraining(settings.model_copy(update={"as_of": as_of.isoformat()}))
        out = materialize(planned, TABLES).out
    except NothingNew:
        return "no new data"
    except CassimError as error:
        if "not promoted" not in str(error):
            raise
        return "refused"
    return "promoted" if "figures" in store.read(out / "comparison.json") else "promoted, not compared"


def score_quarter(
    found: Ingested, versions: list[Version], start: datetime, end: datetime, settings: Settings
) -> list[pl.DataFrame]:
    """Each version's scores on the messages posted in (start, end] that finished, and were observed large enough."""
    task, collection = versions[0].world.task, found.collection
    users = list_users(found.posts, found.shares, found.follows)
    cascades = index_cascades(found.posts, found.shares, found.follows, users, connected_only=False)
    arrays, finish = cascade_arrays(found.posts, cascades), pl.col("posted_at") + pl.duration(microseconds=task.horizon)
    wanted = pl.col("posted_at").is_between(start, end, "right") & (finish <= collection.end)
    messages = np.flatnonzero(found.posts.select(wanted & collection.flaw(finish).is_null()).to_series())
    messages = messages[arrays.sizes_at(messages, np.full(len(messages), task.observe)) >= task.min_observed]
    if len(messages) == 0:
        return []
    examples = cut(arrays, messages, np.full(len(messages), task.observe), np.full(len(messages), task.horizon))
    cache = Path(settings.embedding_cache or Path(settings.out, "cache"))
    posts = found.posts[messages]
    return [score_version(each, examples, posts, users["user_id"], None, cache, settings.device) for each in versions]


def row(label: str, outcome: str, scores: list[pl.DataFrame]) -> str:
    means = [side[name].mean() if name in side.columns else None for name in COMPARED for side in scores]
    figures = ("-" if mean is None else f"{mean:.4f}" for mean in means)
    return f"| {label} | {outcome} | {len(scores[0])} | {' | '.join(figures)} |"


def replay(settings: Settings, first: datetime) -> Iterator[str]:
    """The lines of a Markdown table."""
    found = ingest(str(settings.data), **reading_arguments(settings))
    last = found.collection.end
    starts = pl.datetime_range(first, last, "1q", closed="left", eager=True).to_list()
    retrain(settings, first)
    frozen, quarters = find_version(Path(settings.out)), []
    yield f"| quarter from | retraining | messages | {' | '.join(f'{n}, {s}' for n in COMPARED for s in SIDES)} |"
    yield "|---|---|" + "---:|" * 5
    for start, end in zip(starts[1:], [*starts[2:], last], strict=True):  # in the first quarter the two are one
        outcome = retrain(settings, start)
        if scores := score_quarter(found, [find_version(Path(settings.out)), frozen], start, end, settings):
            quarters.append(scores)
            yield row(f"{start:%Y-%m-%d}", outcome, scores)
    overall = [pl.concat(side) for side in zip(*quarters, strict=True)]
    yield row("all", "", overall) + "\n"
    for name, figure in compare(*overall).items():
        interval = f"95% interval {figure['low']:+.4f} to {figure['high']:+.4f}"
        yield f"Retraining changes {name} by {figure['difference']:+.4f} ({interval})."


@with_flags(Settings)
def main(
    data: str, first: Annotated[datetime, typer.Option(help="The date of the first version.")], **flags: Any
) -> None:
    with TemporaryDirectory() as out:
        for line in replay(gather(Settings, data=data, **flags | {"out": out}), first.replace(tzinfo=UTC)):
            print(line, flush=True)


if __name__ == "__main__":
    typer.run(main)
