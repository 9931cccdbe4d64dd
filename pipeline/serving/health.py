"""How well the profiles still describe the people who share."""

from datetime import timedelta

import polars as pl

from cassim.pipeline.durations import parse_duration
from cassim.pipeline.ingest.collection import Collection
from cassim.pipeline.storage.versions import Version
from cassim.pipeline.training.protocols import Plan

MIN_COVERAGE = 0.5
STALE_WINDOWS = 4 / 3  # a month past a missed quarterly retraining


def profile_coverage(cascades: pl.LazyFrame, splits: pl.LazyFrame, plan: Plan, profiles: pl.LazyFrame) -> float:
    """Of the adoptions of test messages, the share by users who had a profile when those were forecast."""
    if plan.rules.is_retrospective:
        usable = pl.col("snapshot") == plan.rules.test_view
    else:
        usable = pl.col("as_of").dt.epoch("us") <= plan.microseconds.fit_end
    test = splits.with_row_index("message").filter(role="test").select(pl.col("message").cast(pl.Int32))
    adoptions = cascades.join(test, on="message", how="semi")
    covered = adoptions.join(profiles.filter(usable), on="user", how="semi")
    return covered.select(pl.len()).collect().item() / adoptions.select(pl.len()).collect().item()


def staleness(version: Version, collection: Collection) -> tuple[timedelta, timedelta]:
    """How far the data has run ahead of the version's newest profiles, and how far it may."""
    behind = max(collection.end - version.as_of, timedelta(0))
    return behind, parse_duration(version.manifest.windows["profile_window"]) * STALE_WINDOWS
