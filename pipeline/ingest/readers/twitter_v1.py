"""Twitter API v1.1: tweets, search responses and the stream's notices."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from cassim.pipeline.ingest.privacy.aliases import HANDLE
from cassim.pipeline.ingest.readers.compliance import NAMES, Events, Identified, add_event
from cassim.pipeline.ingest.readers.json_records import json_records
from cassim.pipeline.ingest.readers.parsed import CAPTURED, EMBEDDED, PROTECTED, STATUS, Count, Parsed
from cassim.pipeline.ingest.readers.snowflake import add_edits, snowflake_time
from cassim.pipeline.ingest.readers.source import Source

NOTICES = ("limit", "warning", "disconnect", "info", "friends")


class User(Identified, gc=False):
    screen_name: str | None = None
    protected: bool | None = None


class Extended(Struct, gc=False):
    full_text: str | None = None


class Edits(Struct, gc=False):
    edit_tweet_ids: tuple[str, ...] = ()


class Tweet(Events, gc=False):
    created_at: str | int | None = None
    user: User | None = None
    text: str | None = None
    full_text: str | None = None
    extended_tweet: Extended | None = None
    retweeted_status: Tweet | None = None
    quoted_status: Tweet | None = None
    quoted_status_id_str: str | None = None
    retweet_count: Count | float | str | None = None  # "100+" in old tweets
    edit_history: Edits | None = None


class Record(Tweet, gc=False):
    statuses: list[Tweet] | None = None
    limit: Any = None
    warning: Any = None
    disconnect: Any = None
    info: Any = None
    friends: Any = None


def matches(record: dict[str, Any]) -> bool:
    is_tweet = isinstance(record.get("user"), dict) and ("id_str" in record or "id" in record)
    is_notice = "text" not in record and any(isinstance(record.get(key), dict) for key in (*NAMES, "limit"))
    return is_tweet or is_notice or "search_metadata" in record


def read(source: Source, parsed: Parsed) -> None:
    for line, record in json_records(source, parsed, Record):
        if record.user or record.id_str:
            _add(parsed, line, record, CAPTURED)
        elif record.statuses is not None:
            for tweet in record.statuses:
                _add(parsed, line, tweet, CAPTURED)
        elif any(getattr(record, notice) is not None for notice in NOTICES):
            parsed.skipped["stream notice"] += 1
        elif not add_event(parsed, record):
            parsed.reject(line, "not a tweet")


def _add(parsed: Parsed, line: int, tweet: Tweet, known: int) -> str | None:
    tweet_id, author = tweet.exact_id(), tweet.user.exact_id() if tweet.user else None
    original = tweet.retweeted_status or tweet.quoted_status
    target = _add(parsed, line, original, EMBEDDED) if original else tweet.quoted_status_id_str
    text = (
        None if target else (tweet.extended_tweet and tweet.extended_tweet.full_text) or tweet.full_text or tweet.text
    )
    at = str(tweet.created_at) if tweet.created_at else snowflake_time(tweet_id)
    count = tweet.retweet_count if isinstance(tweet.retweet_count, int) else _count(tweet.retweet_count)
    parsed.statuses.append(line, known, tweet_id, author, at, text, target, not tweet.retweeted_status, None, count)
    if tweet.user and tweet.user.screen_name:
        parsed.user_aliases.append(author, HANDLE, tweet.user.screen_name)
    if tweet.user and tweet.user.protected:
        parsed.notices.append(STATUS, tweet_id, PROTECTED, True, None)
    if tweet.edit_history and not tweet.retweeted_status:
        add_edits(parsed, line, tweet.edit_history.edit_tweet_ids, author)
    return tweet_id


def _count(written: float | str | None) -> int | None:
    digits = str(written).removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 12 else None
