"""Twitter API v1.1: tweets, search responses and the stream's notices."""

from __future__ import annotations

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from cassim.pipeline.ingest.readers import tweets
from cassim.pipeline.ingest.readers.compliance import NAMES, Events, add_event
from cassim.pipeline.ingest.readers.json_records import decoded, records_with_json
from cassim.pipeline.ingest.readers.json_shapes import Empty, Unread, from_milliseconds, shares_otherwise
from cassim.pipeline.ingest.readers.parsed import CAPTURED, Parsed
from cassim.pipeline.ingest.readers.source import Source

NOTICES = ("limit", "warning", "disconnect", "info", "friends")
CREATED_AT = re.compile(r"\w{3} \w{3} \d\d [\d:]{8} \+0000 \d{4}")
UNDERSTOOD = (
    *("retweeted_status", "retweeted_status_id", "retweeted_status_id_str", "current_user_retweet"),
    *("quoted_status", "quoted_status_id", "quoted_status_id_str", "quoted_status_permalink", "is_quote_status"),
)


class Entities(Struct, gc=False):
    urls: list[Unread] | Empty | None = None
    media: list[Unread] | Empty | None = None


class Extended(Struct, gc=False):
    full_text: str | None = None
    entities: Raw = Raw()


decode_entities = msgspec.json.Decoder(Entities).decode


class Tweet(tweets.Tweet, gc=False):
    retweeted_status: Tweet | None = None
    quoted_status: Tweet | None = None
    truncated: Any = None
    in_reply_to_status_id: Any = None
    in_reply_to_status_id_str: Any = None
    extended_tweet: Extended | None = None
    entities: Raw = Raw()  # needed only for posts
    extended_entities: Raw = Raw()
    timestamp_ms: int | float | str | None = None  # only in the stream, whose counts are as old as the tweet

    def content(self) -> tuple[str | None, bool | None, bool | None, bool]:
        whole = self.extended_tweet if self.extended_tweet and self.extended_tweet.full_text else self
        text = whole.full_text or self.text
        is_reply = bool(self.in_reply_to_status_id_str or self.in_reply_to_status_id)
        if self.truncated and whole is self:  # its only link may be to the rest of it
            return text, None, None, is_reply
        try:
            entities = decode_entities(whole.entities)
        except ValueError:
            return text, None, None, is_reply
        return text, bool(entities.media) or len(self.extended_entities) > len("null"), bool(entities.urls), is_reply


class Other(Events, gc=False):
    """A record that is no tweet. These fields would slow the reading of every tweet."""

    statuses: list[Tweet] | None = None
    limit: Any = None
    warning: Any = None
    disconnect: Any = None
    info: Any = None
    friends: Any = None


def matches(record: dict[str, Any]) -> bool:
    is_notice = "text" not in record and any(isinstance(record.get(key), dict) for key in (*NAMES, "limit"))
    is_tweet = (
        isinstance(record.get("user"), dict)
        and not record.keys().isdisjoint(("created_at", "text", "full_text"))
        and ("id_str" in record or ("id" in record and CREATED_AT.fullmatch(str(record.get("created_at")))))
    )
    return bool(is_tweet or is_notice or {"search_metadata", "statuses"} <= record.keys())


def misreads(record: dict[str, Any]) -> bool:
    return shares_otherwise(record, UNDERSTOOD)


def read(source: Source, parsed: Parsed) -> None:
    for line, tweet, json in records_with_json(source, parsed, Tweet):
        if (tweet.user or tweet.id_str) and (tweet.created_at or tweet.text or tweet.full_text):
            seen_at = from_milliseconds(tweet.timestamp_ms) if tweet.timestamp_ms else None
            tweets.add_tweet(parsed, line, tweet, CAPTURED, seen_at)
        elif other := decoded(parsed, line, json, Other):
            _add_other(parsed, line, other)


def _add_other(parsed: Parsed, line: int, record: Other) -> None:
    if record.statuses is not None:
        for tweet in record.statuses:
            tweets.add_tweet(parsed, line, tweet, CAPTURED)
    elif any(getattr(record, notice) is not None for notice in NOTICES):
        parsed.skipped["stream notice"] += 1
    elif not add_event(parsed, record):
        parsed.reject(line, "not a tweet")
