"""The design's first guard, through every stage: profiles, edges, text axes and weights are all made again."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from worlds import prepare, simulation, topic_embeddings

from cassim.model.forecasters.base import forecaster_class
from cassim.model.forecasters.registry import options_for

HOUR = timedelta(hours=1)


def first_test_forecast(model, shares, protocol, graph):
    simulated = simulation(300, 300)
    follows, end = simulated.follows if graph else None, simulated.shares["shared_at"].max()
    setting = prepare(simulated.posts, shares, follows, topic_embeddings(simulated), protocol, as_of=end)
    forecaster = setting.fit(forecaster_class(model)(options_for(model, budget=32, epochs=1, layers=1, device="cpu")))
    case = setting.test.cases.take(np.arange(1))
    forecast = forecaster.predict(setting.known, case)
    adopters = setting.users["user_id"].gather(forecast.adopters.user).to_list()
    return simulated.posts.row(int(case.message[0]), named=True), forecast, adopters


@pytest.mark.parametrize(
    ("model", "protocol", "graph"),
    [
        ("cassim-plus", "time", False),
        ("cassim-plus", "random", False),
        ("cassim", "time", True),
        ("cassim", "paper", False),
    ],
)
def test_changing_events_after_the_observation_leaves_the_forecast_unchanged(model, protocol, graph):
    shares = simulation(300, 300).shares
    post, before, adopters_before = first_test_forecast(model, shares, protocol, graph)

    is_later = pl.col("shared_at") > post["posted_at"] + HOUR
    if protocol != "time":
        is_later &= pl.col("message_id") == post["message_id"]
    assert shares.select(is_later.any()).item()
    # Strangers take the later adopters' places, which also shifts every index of the user table.
    renamed = shares.with_columns(user_id=pl.when(is_later).then("0" + pl.col("user_id")).otherwise("user_id"))
    same_post, after, adopters_after = first_test_forecast(model, renamed, protocol, graph)

    assert same_post == post
    assert adopters_after == adopters_before
    np.testing.assert_array_equal(after.quantiles, before.quantiles)
    np.testing.assert_array_equal(after.adopters.probability, before.adopters.probability)
