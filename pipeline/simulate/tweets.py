"""Simulated posts and shares as raw Twitter API v1.1 objects."""

import html
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import format_datetime
from typing import Any

import polars as pl

SNOWFLAKE_EPOCH = datetime(2010, 11, 4, 1, 42, 54, 657_000, tzinfo=UTC)
SEQUENCES = 2**22  # ids to a millisecond

Tweet = dict[str, Any]


def snowflake(time: str, first: int = 0) -> pl.Expr:
    """Tweet ids that encode a column of times, told apart by the row number."""
    milliseconds = (pl.col(time) - SNOWFLAKE_EPOCH).dt.total_milliseconds()
    return (milliseconds * SEQUENCES + (first + pl.int_range(pl.len())) % SEQUENCES).cast(pl.String)


def account(user_id: str) -> dict[str, Any]:
    return {"id": int(user_id), "id_str": user_id, "screen_name": f"sim{user_id}"}


def tweet(tweet_id: str, user_id: str, time: datetime, text: str, language: str) -> Tweet:
    weekday, day, month, year, clock, zone = format_datetime(time).split()  # English names in any locale
    return {
        "created_at": f"{weekday[:3]} {month} {day} {clock} {zone} {year}",
        "id": int(tweet_id),
        "id_str": tweet_id,
        "text": text,
        "user": account(user_id),
        "lang": language,
    }


def raw_text(text: str | None, number: int, someone: str) -> str:
    """The text as Twitter sends it: escaped, and now and then with a mention or a link."""
    mention = f"@{account(someone)['screen_name']}" if number % 4 == 1 else None
    link = f"https://example.com/{number:x}" if number % 3 == 0 else None
    return " ".join(filter(None, [html.escape(text or "", quote=False), mention, link]))


def tweet_lines(posts: pl.DataFrame, shares: pl.DataFrame, languages: pl.Series) -> Iterator[str]:
    """JSON lines in time order. As on Twitter, a retweet names the original and not whom it was shared from."""
    rows = posts.select(
        "message_id", "author_id", "posted_at", "text", languages, pl.col("author_id").reverse().alias("other")
    )
    originals = {
        message: tweet(message, author, time, raw_text(text, number, other), language)
        for number, (message, author, time, text, language, other) in enumerate(rows.iter_rows())
    }
    events = pl.concat(
        [
            posts.select("message_id", tweet_id="message_id", user_id="author_id", time="posted_at"),
            shares.select("message_id", tweet_id="share_id", user_id="user_id", time="shared_at"),
        ]
    )
    for message, tweet_id, user, time in events.sort("time", "tweet_id").iter_rows():
        line = original = originals[message]
        if tweet_id != message:
            text = f"RT @{original['user']['screen_name']}: {original['text']}"
            line = tweet(tweet_id, user, time, text, original["lang"]) | {"retweeted_status": original}
        yield json.dumps(line, ensure_ascii=False) + "\n"
