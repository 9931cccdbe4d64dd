"""Twitter API v2 as twarc2 writes it: pages, the stream, and flattened tweets."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Raw, Struct

from cassim.pipeline.ingest.privacy.aliases import HANDLE
from cassim.pipeline.ingest.readers.compliance import NAMES, Events, add_event, add_result
from cassim.pipeline.ingest.readers.json_records import json_records
from cassim.pipeline.ingest.readers.parsed import CAPTURED, EMBEDDED, PRIVATE, PROTECTED, STATUS, Count, Parsed
from cassim.pipeline.ingest.readers.snowflake import add_edits, add_unseen, snowflake_time
from cassim.pipeline.ingest.readers.source import Source

RETWEET_PREFIX = re.compile(r"RT @(\w+): ")


class User(Struct, gc=False):
    id: str | None = None
    username: str | None = None
    protected: bool | None = None


class Users(Struct, gc=False):
    mentions: tuple[User, ...] = ()


class Metrics(Struct, gc=False):
    retweet_count: Count | None = None


class Note(Struct, gc=False):
    text: str | None = None


class Tweet(Events, gc=False):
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
    author: User | str | None = None


class Problem(Struct, gc=False):
    type: str = ""
    resource_type: str | None = None
    resource_id: str | None = None
    field: str | None = None  # set where only one field was refused


class Includes(Struct, gc=False):
    tweets: tuple[Tweet, ...] = ()
    users: tuple[User, ...] = ()


class Record(Tweet, gc=False):
    data: list[Tweet] | Tweet | None = None
    includes: Includes | None = None
    errors: Raw = Raw()
    meta: Raw = Raw()
    action: str | None = None  # this and the rest make a line of a batch compliance job's results
    reason: str = ""
    redacted_at: datetime | None = None


Value = TypeVar("Value")
ById = dict[str | None, Value]
ADDED = Tweet()  # stands for an included tweet that has been recorded already


def matches(record: dict[str, Any]) -> bool:
    data = record.get("data")
    first = data[0] if isinstance(data, list) and data else data
    if isinstance(first, dict):
        return ("text" in first and "id" in first) or any(name in first for name in NAMES)
    if record.get("action") == "delete" and {"id", "reason"} <= record.keys():
        return True
    own = ("__twarc", "referenced_tweets", "edit_history_tweet_ids", "public_metrics", "conversation_id")
    return {"id", "text"} <= record.keys() and (
        any(key in record for key in own) or {"author_id", "created_at"} <= record.keys()
    )


def read(source: Source, parsed: Parsed) -> None:
    for line, record in json_records(source, parsed, Record):
        if len(record.errors):
            _add_refused(parsed, record.errors)
        if record.data is None and record.id is None and (len(record.errors) or len(record.meta)):
            parsed.skipped["response without tweets"] += 1
            continue
        if record.action and record.id and record.text is None:
            add_result(parsed, record.id, record.action, record.reason, record.redacted_at)
            continue
        data = record if record.data is None else record.data
        tweets = data if isinstance(data, list) else [data]
        parsed.records += max(len(tweets) - 1, 0)
        includes = record.includes or Includes()
        included = {tweet.id: tweet for tweet in includes.tweets}
        users = {user.id: user for user in includes.users}
        for tweet in tweets:
            if tweet.text is not None:
                _add(parsed, line, tweet, CAPTURED, included, users)
            elif not add_event(parsed, tweet):
                parsed.reject(line, "not a tweet")


def _add(parsed: Parsed, line: int, tweet: Tweet, known: int, included: ById[Tweet], users: ById[User]) -> None:
    shared = None
    for reference in tweet.referenced_tweets or ():
        if reference.type == "retweeted" or (reference.type == "quoted" and not shared):
            shared = reference
    text, retweet = tweet.note_tweet.text if tweet.note_tweet else tweet.text, shared and shared.type == "retweeted"
    at = tweet.created_at or snowflake_time(tweet.id)
    count = tweet.public_metrics.retweet_count if tweet.public_metrics else None
    parsed.statuses.append(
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
    _add_author(parsed, tweet.id, tweet.author if isinstance(tweet.author, User) else users.get(tweet.author_id))
    if not retweet and tweet.edit_history_tweet_ids and len(tweet.edit_history_tweet_ids) > 1:
        add_edits(parsed, line, tweet.edit_history_tweet_ids, tweet.author_id)
        first = included.get(tweet.edit_history_tweet_ids[0], ADDED)
        if first.author_id and first.id != tweet.id:
            included[first.id] = ADDED
            _add(parsed, line, first, EMBEDDED, included, users)
    if not shared or not shared.id:
        return
    original = included.get(shared.id, shared)
    if original.author_id:
        included[shared.id] = ADDED
        _add(parsed, line, original, EMBEDDED, included, users)
    elif original is not ADDED and retweet and (prefix := RETWEET_PREFIX.match(text or "")):
        author = _user_called(prefix[1], tweet.entities, users)
        add_unseen(parsed, line, shared.id, author.id if author else None, text, count)
        _add_author(parsed, shared.id, author and users.get(author.id, author))


def _add_refused(parsed: Parsed, errors: Raw) -> None:
    """The API refuses a tweet that is no longer public, though its retweets still carry the text."""
    with suppress(msgspec.DecodeError):
        for problem in msgspec.json.decode(errors, type=list[Problem]):
            if (
                problem.type.endswith("/not-authorized-for-resource")
                and problem.resource_type == "tweet"
                and not problem.field
            ):
                parsed.notices.append(STATUS, problem.resource_id, PRIVATE, True, None)


def _add_author(parsed: Parsed, tweet_id: str | None, author: User | None) -> None:
    if author and author.username:
        parsed.user_aliases.append(author.id, HANDLE, author.username)
    if author and author.protected:
        parsed.notices.append(STATUS, tweet_id, PROTECTED, True, None)


def _user_called(name: str, entities: Raw, users: ById[User]) -> User | None:
    with suppress(msgspec.DecodeError):
        for user in (*msgspec.json.decode(entities, type=Users).mentions, *users.values()):
            if user.id and (user.username or "").lower() == name.lower():
                return user
    return None
