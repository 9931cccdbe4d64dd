"""What is chosen from the data suits giant cascades, streams of small posts, and follows of unknown date."""

from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from handmade import frames
from operating import changed, quick, simulation, train, write_frames

from cassim import Frames, Predictor
from cassim.pipeline.ingest.reading import ingest_frames
from cassim.pipeline.runner.runner import Runner
from cassim.pipeline.settings import Settings
from cassim.pipeline.storage import store


def test_one_giant_cascade_does_not_set_the_windows():
    usual = {f"m{day}": [(f"u{at}", 1440 * day + at) for at in (0, 1, 3, 4, 9, 20, 50)] for day in range(100)}
    giant = {"giant": [(f"u{at}", 5 * at) for at in range(5000)]}
    for cascades in (usual, usual | giant):
        collection = ingest_frames(*frames(cascades)).collection
        assert (collection.observe, collection.horizon) == ("5m", "1h")


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    """Of 4,000 posts, every 50th is shared: by 1 to 8 users in turn, one each hour."""
    folder = tmp_path_factory.mktemp("stream")
    sizes = {post: 1 if post % 50 else 2 + post // 50 % 8 for post in range(4000)}
    cascades = {f"m{post}": [(f"u{i}", 60 * (post + i)) for i in range(size)] for post, size in sizes.items()}
    write_frames(frames(cascades), folder / "data")
    train(Settings(data=str(folder / "data"), out=str(folder / "out"), model="naive"))
    return folder / "out"


def test_a_stream_of_small_posts_trains_without_flags_and_has_a_telling_threshold(stream):
    metrics = store.read(stream / "metrics.json")
    assert (metrics["min_observed"], metrics["horizon"], metrics["threshold"]) == (2, "6h", 7)


def test_a_young_message_is_forecast_from_all_messages_of_its_size(trained):
    settings = changed(trained, min_observed=12)
    train(settings)
    finished = Runner(settings).load("splits").filter("finished", pl.col("role") != "history")
    forecast = Predictor(trained.out).predict(frames({"new": [("author", 0)]})).sizes["size"].item()
    assert forecast == pytest.approx(np.exp(finished["size"].log().mean()), rel=0.02)
    assert np.exp(finished.filter("scored")["size"].log().mean()) > 1.5 * forecast


def test_follows_of_unknown_date_are_called_optimistic_and_a_date_keeps_them_out(tmp_path):
    simulated = simulation()
    posted = simulated.shares.join(simulated.posts, on="message_id")
    crawled = posted.select(follower_id="user_id", followee_id="author_id").unique(maintain_order=True)
    write_frames(Frames(simulated.posts, simulated.shares, crawled), tmp_path / "data")
    after = (simulated.shares["shared_at"].max() + timedelta(days=1)).isoformat()

    def metrics(**changes):
        runner = Runner(quick(tmp_path, model="boosted-trees", **changes))
        runner.make("metrics")
        return store.read(Path(runner.out, "metrics.json"))

    unknown, dated = metrics(), metrics(graph_date=after)
    assert unknown["optimistic"] and not dated["optimistic"]
    leaked, honest = (each["scores"]["boosted-trees"]["map100"] for each in (unknown, dated))
    assert leaked > 1.2 * max(honest, unknown["without_undated_follows"]["map100"])
    assert dated["scores"] == metrics(graph="derived")["scores"]
