"""Twitter API v2 as twarc2 writes it: pages, the stream, and flattened tweets."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from cassim.pipeline.read.found import CAPTURED, EMBEDDED, Count, Found
from cassim.pipeline.read.json_records import json_records
from cassim.pipeline.read.snowflake import add_edits, add_unseen, snowflake_time
from cassim.pipeline.read.source import Source

RETWEET_PREFIX = re.compile(r"RT @(\w+): ")


class User(Struct, gc=False):
    id: str | None = None
    username: str = ""


class Users(Struct, gc=False):
    mentions: tuple[User, ...] = ()


class Metrics(Struct, gc=False):
    retweet_count: Count | None = None


class Note(Struct, gc=False):
    text: str | None = None


class Deletion(Struct, gc=False):
    tweet: Tweet | None = None


class Tweet(Struct, gc=False):
    """Also a reference to a tweet, which flattening fills in."""

    id: str | None = None
    type: Literal["retweeted", "quoted", "replied_to"] | None = None
    author_id: str | None = None
    created_at: str | None = None
    text: str | None = None
    note_tweet: Note | None = None
    referenced_tweets: tuple[Tweet, ...] | None = None
    edit_history_tweet_ids: tuple[str, ...] | None = None
    public_metrics: Metrics | None = None
    entities: Raw = Raw(b"{}")  # seldom needed, so left unparsed
    delete: Deletion | None = None


class Includes(Struct, gc=False):
    tweets: tuple[Tweet, ...] = ()
    users: Raw = Raw(b"[]")


class Record(Tweet, gc=False):
    data: list[Tweet] | Tweet | None = None
    includes: Includes | None = None
    errors: Raw = Raw()
    meta: Raw = Raw()


ADDED = Tweet()  # stands for an included tweet that has been recorded already


def matches(record: dict[str, Any]) -> bool:
    data = record.get("data")
    first = data[0] if isinstance(data, list) and data else data
    if isinstance(first, dict):
        return ("text" in first and "id" in first) or "delete" in first
    own = ("__twarc", "referenced_tweets", "edit_history_tweet_ids", "public_metrics", "conversation_id")
    return {"id", "text"} <= record.keys() and (
        any(key in record for key in own) or {"author_id", "created_at"} <= record.keys()
    )


def read(source: Source, found: Found) -> None:
    for line, record in json_records(source, found, Record):
        if record.data is None and record.id is None and (len(record.errors) or len(record.meta)):
            found.skipped["response without tweets"] += 1
            continue
        data = record if record.data is None else record.data
        tweets = data if isinstance(data, list) else [data]
        found.records += max(len(tweets) - 1, 0)
        includes = record.includes or Includes()
        included = {tweet.id: tweet for tweet in includes.tweets}
        for tweet in tweets:
            if tweet.text is not None:
                _add(found, line, tweet, CAPTURED, included, includes.users)
            elif tweet.delete and tweet.delete.tweet:
                found.deleted.append(tweet.delete.tweet.id)
            else:
                found.reject(line, "not a tweet")


def _add(found: Found, line: int, tweet: Tweet, known: int, included: dict[str | None, Tweet], users: Raw) -> None:
    shared = None
    for reference in tweet.referenced_tweets or ():
        if reference.type == "retweeted" or (reference.type == "quoted" and not shared):
            shared = reference
    text, retweet = tweet.note_tweet.text if tweet.note_tweet else tweet.text, shared and shared.type == "retweeted"
    at = tweet.created_at or snowflake_time(tweet.id)
    count = tweet.public_metrics.retweet_count if tweet.public_metrics else None
    found.statuses.append(
        line,
        known,
        tweet.id,
        tweet.author_id,
        at,
        None if shared else text,
        shared and shared.id,
        not retweet,
        None,
        count,
    )
    if not retweet and tweet.edit_history_tweet_ids and len(tweet.edit_history_tweet_ids) > 1:
        add_edits(found, line, tweet.edit_history_tweet_ids, tweet.author_id)
        first = included.get(tweet.edit_history_tweet_ids[0], ADDED)
        if first.author_id and first.id != tweet.id:
            included[first.id] = ADDED
            _add(found, line, first, EMBEDDED, included, users)
    if not shared or not shared.id:
        return
    original = included.get(shared.id, shared)
    if original.author_id:
        included[shared.id] = ADDED
        _add(found, line, original, EMBEDDED, included, users)
    elif original is not ADDED and retweet and (prefix := RETWEET_PREFIX.match(text or "")):
        add_unseen(found, line, shared.id, _user_id(prefix[1], tweet.entities, users), text, count)


def _user_id(name: str, entities: Raw, users: Raw) -> str | None:
    with suppress(msgspec.DecodeError):
        mentions = msgspec.json.decode(entities, type=Users).mentions
        for user in (*mentions, *msgspec.json.decode(users, type=list[User])):
            if user.id and user.username.lower() == name.lower():
                return user.id
    return None
