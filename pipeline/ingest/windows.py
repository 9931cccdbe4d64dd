"""The observation and the horizon that suit some data."""

import numpy as np
import polars as pl

from cassim.pipeline.durations import parse_duration
from cassim.pipeline.ingest.collection import Span

# A year is 366 days here, so that a window of whole years takes in its last one.
WINDOWS = (
    *("1s", "5s", "10s", "30s", "1m", "2m", "5m", "10m", "30m", "1h", "2h", "3h", "6h", "12h"),
    *("1d", "2d", "3d", "7d", "14d", "31d", "92d", "183d", "366d", "732d", "1098d", "1464d", "1830d", "3660d"),
)
SECONDS = np.array([parse_duration(window).total_seconds() for window in WINDOWS])
DAY = 86400


def share_weights(message_ids: pl.Series) -> np.ndarray:
    """No cascade counts for more than the size that nine in ten stay within, or one giant would set the windows."""
    cap = message_ids.unique_counts().quantile(0.9, "lower")
    sizes = message_ids.to_frame().select(pl.len().over(message_ids.name)).to_series().to_numpy()
    return np.minimum(cap / sizes, 1)


def weighted_quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    return np.quantile(values, level, weights=weights, method="inverted_cdf")


def suggest_windows(posts: pl.DataFrame, shares: pl.DataFrame, span: Span) -> tuple[str, str]:
    """A horizon that takes in nine tenths of the shares, and an observation that sees a third of those.

    The horizon is at most a fifth of the collection and leaves half of the messages finished, so that training,
    validation and test can follow each other. Neither window is shorter than a tick of the data's clock.
    """
    joined = shares.select("message_id", "shared_at").join(posts.select("message_id", "posted_at"), on="message_id")
    joined = joined.with_columns(delay=(pl.col("shared_at") - pl.col("posted_at")).dt.total_seconds())
    joined = joined.filter(pl.col("delay") > 0)
    if joined.is_empty():
        return "1h", "1d"
    delays, weights = joined["delay"].to_numpy(), share_weights(joined["message_id"])
    middle = posts["posted_at"].sort()[len(posts) // 2]
    room = min((span.end - span.start) / 5, span.end - middle).total_seconds()

    def covering(seconds: float) -> int:
        return min(int(np.searchsorted(SECONDS, seconds)), len(WINDOWS) - 1)

    def within(seconds: float) -> int:
        return int(np.searchsorted(SECONDS, seconds, "right")) - 1

    step = np.gcd(np.gcd.reduce(delays), DAY)
    tick = covering(min(delays.min(), 366 * DAY) if step == DAY else step)  # months and years vary in length
    horizon = max(min(covering(weighted_quantile(delays, weights, 0.9)), within(room)), tick + 1)
    is_within = delays <= max(SECONDS[horizon], delays.min())
    early = weighted_quantile(delays[is_within], weights[is_within], 1 / 3)
    observe = max(min(covering(early), within(SECONDS[horizon] / 4)), tick)
    return WINDOWS[observe], WINDOWS[horizon]
