from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from cassim.pipeline.ingest.collection import BEFORE_START, IN_OUTAGE, Span, infer_span
from cassim.pipeline.tables import TIME

ZERO = datetime(2024, 1, 1, tzinfo=UTC)


def infer(days):
    return infer_span(pl.Series((ZERO.timestamp() + np.asarray(days) * 86400) * 1e6).cast(pl.Int64).cast(TIME))


def day(moment):
    return round((moment - ZERO) / timedelta(days=1), 1)


def steady(count=20_000, days=30):
    return np.random.default_rng(0).uniform(0, days, count)


@pytest.mark.parametrize("wrong", [[-19_000, -400, -5, 34, 9000], [-19_723] * 100])
def test_a_few_wrong_clocks_move_nothing(wrong):
    assert infer([*steady(), *wrong]) == infer(steady())
    assert (day(infer(steady()).start), day(infer(steady()).end)) == (0, 30)


@pytest.mark.parametrize("shift", [-400, 400])
def test_a_block_of_wrong_clocks_moves_nothing(shift):
    assert infer([*steady(), *(steady(1000) + shift)]) == infer(steady())


def test_outages_are_found():
    days = steady()
    kept = days[~(((days > 10) & (days < 12)) | ((days > 20) & (days < 20.2)))]
    assert [(day(began), day(ended)) for began, ended in infer(kept).outages] == [(10, 12), (20, 20.2)]


@pytest.mark.parametrize(
    "days",
    [
        steady(),
        steady(100, 1000),
        steady()[steady() % 1 > 0.3],
        np.floor(steady()),
        np.repeat([0, 1, 2, 20, 21, 22], 100) * 365,
        np.repeat(steady(200, 300), 100) + np.random.default_rng(1).exponential(0.01, 20_000),
    ],
    ids=["steady", "sparse", "silent nights", "whole days", "whole years", "bursts"],
)
def test_ordinary_silences_are_no_outages(days):
    assert infer(days).outages == ()


def test_a_single_event():
    assert infer([0]) == Span(ZERO, ZERO)


def test_flaws():
    def at(days):
        return ZERO + timedelta(days=days)

    collection = Span(at(0), at(30), ((at(10), at(12)),))
    posts = pl.DataFrame({"posted_at": [at(days) for days in (-1, 0, 9, 9.5, 11, 12)]})
    flaws = posts.select(collection.flaw(pl.col("posted_at") + timedelta(days=1))).to_series()
    assert flaws.to_list() == [BEFORE_START, None, None, IN_OUTAGE, IN_OUTAGE, None]
