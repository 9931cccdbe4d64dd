"""What a tweet's id says about it."""

from collections.abc import Sequence

import polars as pl

from cassim.pipeline.ingest.readers.parsed import DERIVED, LOOSE, Parsed
from cassim.pipeline.tables import TIME

EPOCH_MS = 1288834974657
FIRST_SNOWFLAKE = 30_000_000_000  # ids were sequential before November 2010


def snowflake_seconds(tweet_id: str | None) -> int | None:
    """When a tweet was posted, in whole seconds like `created_at`."""
    if tweet_id and tweet_id.isdecimal() and len(tweet_id) < 20 and int(tweet_id) > FIRST_SNOWFLAKE:
        return ((int(tweet_id) >> 22) + EPOCH_MS) // 1000
    return None


def snowflake_time(tweet_id: str | None) -> str | None:
    seconds = snowflake_seconds(tweet_id)
    return str(seconds) if seconds else None


def snowflake_times(tweet_ids: pl.Expr) -> pl.Expr:
    """The same for a column of ids."""
    number = tweet_ids.cast(pl.Int64, strict=False)
    seconds = (number // 2**22 + EPOCH_MS) // 1000
    return pl.when(number > FIRST_SNOWFLAKE).then(seconds * 1_000_000).cast(TIME)


def tweet_link(tweet_id: str | None, handle: str | None = None) -> str:
    return f"https://x.com/{handle or 'i'}/status/{tweet_id}"


def add_unseen(
    parsed: Parsed,
    line: int,
    tweet_id: str,
    author: str | None,
    text: str | None = None,
    count: int | None = None,
    quoted: str | None = None,
    known: int = DERIVED,
) -> None:
    """Record a tweet that is only referred to."""
    status = line, known, tweet_id, author, snowflake_time(tweet_id), text, quoted, bool(quoted), None, count
    parsed.statuses.append(*status, tweet_link(tweet_id), None, None, None, None)


def add_edits(
    parsed: Parsed, line: int, versions: Sequence[str | int], author: str | None, known: int = DERIVED
) -> None:
    """Make all versions of a tweet one message, with the id and time of the first."""
    if len(versions) > 1:
        first, *later = map(str, versions)
        add_unseen(parsed, line, first, author, known=LOOSE if known == LOOSE else DERIVED)
        for version in later:
            parsed.aliases.append(version, first)
