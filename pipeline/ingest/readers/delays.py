"""Cascades whose posts have times, and whose shares have delays."""

from dataclasses import replace

import polars as pl

from cassim.pipeline.ingest.readers.clocks import delay_unit, since_post
from cassim.pipeline.ingest.readers.parsed import POSTS, SHARES, Parsed
from cassim.pipeline.ingest.readers.times import parse_times
from cassim.pipeline.tables import conform

ARTIFICIAL_ROOT = "-1"  # stands for the author of a hashtag, which has none


def add_delayed(parsed: Parsed, cascades: pl.DataFrame, steps: pl.DataFrame, on: str) -> None:
    """`cascades` has `posted` as it was written, and `steps` has `delay`. The time_unit setting is the delays'."""
    posted_at = parse_times(cascades["posted"], replace(parsed.options, time_unit="auto"), parsed.file)
    cascades = cascades.with_columns(posted_at=posted_at, unit=delay_unit(pl.col("posted"), parsed.options))
    cascades = parsed.require(cascades, {"no readable time": pl.col("posted_at").is_null()})
    shares = steps.join(cascades, on=on, maintain_order="left")
    shares = shares.with_columns(
        pl.col("parent_id").replace(ARTIFICIAL_ROOT, None), shared_at=since_post(shares, parsed.options, parsed.file)
    )
    is_rootless = pl.col("author_id") == ARTIFICIAL_ROOT
    parsed.posts.extend(conform(cascades.remove(is_rootless), pl.Schema(POSTS)))
    parsed.shares.extend(shares.remove(is_rootless).select(*SHARES))
    parsed.adoptions.extend(shares.filter(is_rootless).select(*SHARES))
