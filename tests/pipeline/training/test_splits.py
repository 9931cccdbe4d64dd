from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from worlds import simulation

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.reading import ingest_frames
from cassim.pipeline.training.cascades import index_cascades, list_users
from cassim.pipeline.training.splits import split_messages

SETTINGS = {
    "protocol": "time",
    "observe": "1h",
    "horizon": "7d",
    "profile_window": None,
    "min_observed": 5,
    "min_size": 15,
    "seed": 0,
}
POSTED = pl.col("posted_at")


def split(collection=None, **changes):
    found = ingest_frames(simulation().posts, simulation().shares)
    users = list_users(found.posts, found.shares, found.follows)
    cascades = index_cascades(found.posts, found.shares, found.follows, users, connected_only=False)
    return split_messages(found.posts, cascades, replace(found.collection, **collection or {}), **SETTINGS | changes)


def test_under_time_the_roles_follow_each_other_and_the_fit_ends_at_the_first_test_forecast():
    splits, plan = split()
    of = {role: splits.filter(role=role) for role in ("history", "train", "validation", "test", "later")}
    first_forecast = of["test"]["posted_at"].min() + timedelta(hours=1)
    assert plan.microseconds.fit_end == first_forecast.timestamp() * 1e6
    assert of["history"]["posted_at"].max() < of["train"]["posted_at"].min() < of["validation"]["posted_at"].min()
    assert of["train"]["posted_at"].max() < of["validation"]["posted_at"].min()
    assert of["validation"]["posted_at"].max() < of["test"]["posted_at"].min()
    assert len(of["validation"].filter("scored", POSTED + timedelta(days=7) <= first_forecast)) > 30
    assert of["test"]["finished"].all() and len(of["later"]) and not of["later"]["finished"].any()
    assert (splits["scored"] == (splits["finished"] & (splits["observed"] >= 5))).all()


@pytest.mark.parametrize("protocol", ["random", "paper"])
def test_retrospective_protocols_split_eight_one_one(protocol):
    splits, _ = split(protocol=protocol)
    used = splits.filter("scored", pl.col("role") != "history")
    assert [(used["role"] == role).mean() for role in ("train", "validation", "test")] == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.02
    )
    assert (splits.filter(pl.col("role").is_in(["train", "test"]))["size"] > 15).all() == (protocol == "paper")


@pytest.mark.parametrize("protocol", ["time", "random", "paper"])
def test_messages_before_the_start_or_across_an_outage_feed_history_only(protocol):
    outage = datetime(2020, 6, 1, tzinfo=UTC), datetime(2020, 6, 3, tzinfo=UTC)
    splits, _ = split({"start": datetime(2020, 2, 1, tzinfo=UTC), "outages": [outage]}, protocol=protocol)
    day = POSTED.dt.strftime("%m-%d")
    expected = splits.select((day < "02-01") | day.is_between(pl.lit("05-25"), pl.lit("06-02"))).to_series()
    assert expected.any() and ((splits["role"] == "flawed") == expected).all()
    assert not splits.filter(expected)["scored"].any()


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"horizon": "2y"}, "No cascade has finished.*Shorten --horizon"),
        ({"horizon": "250d"}, "--protocol random"),
        ({"min_observed": 5000}, "lengthen --observe"),
        ({"protocol": "paper", "min_size": 5000}, "lower --min-size"),
        ({"observe": "7d"}, "shorter than --horizon"),
        ({"profile_window": "1m"}, "lengthen it"),
    ],
)
def test_too_little_data_gets_a_sentence_that_says_what_to_change(changes, advice):
    with pytest.raises(CassimError, match=advice):
        split(**changes)
