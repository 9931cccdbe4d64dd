"""X's API v2: pages, the stream, twarc2's flattened tweets, and academictwitteR's file for each part of a page."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from cassim.pipeline.ingest.readers.compliance import NAMES, Events, add_event, add_result
from cassim.pipeline.ingest.readers.json_records import Json, decoded, json_records, records_with_json
from cassim.pipeline.ingest.readers.json_shapes import AnyCount, Count, Empty, count_in, from_iso, shares_otherwise
from cassim.pipeline.ingest.readers.parsed import (
    ACCOUNT,
    CAPTURED,
    DERIVED,
    EMBEDDED,
    LOOSE,
    PRIVATE,
    PROTECTED,
    STATUS,
    Parsed,
)
from cassim.pipeline.ingest.readers.snowflake import add_edits, add_unseen, snowflake_time, tweet_link
from cassim.pipeline.ingest.readers.source import Source

RETWEET_PREFIX = re.compile(r"RT @(\w+): ")
REFERENCES = ("referenced_tweets", "referenced_posts")
OWN_FIELDS = {*REFERENCES, "__twarc", "edit_history_tweet_ids", "edit_history_post_ids", "public_metrics"}
# Other tables have these names too, so a record with one more is not taken for a tweet.
COMMON_FIELDS = {"id", "text", "author_id", "created_at", "lang", "source", "author", "entities", "attachments", "geo"}
COMMON_FIELDS |= {"conversation_id", "in_reply_to_user_id", "possibly_sensitive", "reply_settings", "withheld"}
COMMON_FIELDS |= {"context_annotations", "note_tweet", "note_post", "edit_controls", "display_text_range"}
INCLUDED = {"users", "tweets", "posts", "media", "places", "polls", "topics"}


class Metrics(Struct, gc=False):
    retweet_count: Count | None = None
    repost_count: Count | None = None
    followers_count: AnyCount = None


class User(Struct, gc=False):
    id: str | None = None
    username: str | None = None
    name: str | None = None
    protected: bool | None = None
    public_metrics: Metrics | None = None


class Mentions(Struct, gc=False):
    mentions: tuple[User, ...] = ()


class Url(Struct, gc=False):
    display_url: str = ""


class Urls(Struct, gc=False):
    urls: tuple[Url, ...] | Empty = ()


class Attachments(Struct, gc=False):
    media_keys: Any = None


class Note(Struct, gc=False):
    text: str | None = None
    entities: Raw = Raw()


class Tweet(Struct, gc=False):
    """Also a reference to a tweet, which flattening fills in. X now writes `post` where it wrote `tweet`."""

    id: str | None = None
    type: Literal["retweeted", "reposted", "quoted", "replied_to"] | None = None
    author_id: str | None = None
    created_at: str | None = None
    text: str | None = None
    referenced_tweets: tuple[Tweet, ...] | Empty | None = None
    referenced_posts: tuple[Tweet, ...] | Empty | None = None
    edit_history_tweet_ids: tuple[str, ...] | str | Empty | None = None  # R may write a list of one as its item
    edit_history_post_ids: tuple[str, ...] | str | Empty | None = None
    public_metrics: Metrics | None = None
    entities: Raw = Raw()  # seldom needed, so left unparsed
    lang: str | None = None
    attachments: Attachments | None = None
    note_tweet: Note | None = None
    note_post: Note | None = None
    author: User | str | None = None


class Problem(Struct, gc=False):
    type: str = ""
    resource_type: str | None = None
    resource_id: str | None = None
    field: str | None = None  # set where only one field was refused


class Includes(Struct, gc=False):
    tweets: tuple[Tweet, ...] | Empty | None = None
    posts: tuple[Tweet, ...] | Empty | None = None
    users: tuple[User, ...] | Empty | None = None


class Twarc(Struct, gc=False):
    retrieved_at: str | None = None


class Record(Tweet, gc=False):
    data: list[Tweet] | Tweet | None = None
    includes: Includes | None = None
    errors: Raw = Raw()
    meta: Raw = Raw()
    twarc: Twarc | None = msgspec.field(default=None, name="__twarc")


class Notice(Events, gc=False):
    """A record without a tweet. These fields would slow the reading of every tweet."""

    data: list[Events] | Events | None = None
    action: str | None = None  # this and the rest make a line of a batch compliance job's results
    reason: str = ""
    redacted_at: datetime | None = None


@dataclass(slots=True)
class Page:
    """What came with the tweets of one record."""

    line: int
    seen_at: int | None = None
    users: dict[str | None, User] = field(default_factory=dict)
    tweets: dict[str | None, Tweet] = field(default_factory=dict)


ADDED = Tweet()  # stands for an included tweet that has been recorded already
decode_urls = msgspec.json.Decoder(Urls).decode
decode_mentions = msgspec.json.Decoder(Mentions).decode


def matches(record: dict[str, Any]) -> bool:
    first = _first_item(record)
    if first is not record and any(name in first for name in NAMES):
        return True
    if record.get("action") == "delete" and {"id", "reason"} <= record.keys():
        return True
    if not {"id", "text"} <= first.keys():
        return False
    is_whole = first is not record or "conversation_id" in first or {"author_id", "created_at"} <= first.keys()
    return "includes" in record or not OWN_FIELDS.isdisjoint(first) or (is_whole and first.keys() <= COMMON_FIELDS)


def misreads(record: dict[str, Any]) -> bool:
    return shares_otherwise(_first_item(record), REFERENCES)


def matches_includes(record: dict[str, Any]) -> bool:
    users = record.get("users")
    first = users[0] if isinstance(users, list) and users else None
    return record.keys() <= INCLUDED and isinstance(first, dict) and {"id", "username"} <= first.keys()


def matches_errors(record: dict[str, Any]) -> bool:
    return "/2/problems/" in str(record.get("type"))


def read(source: Source, parsed: Parsed) -> None:
    for line, record, json in records_with_json(source, parsed, Record):
        if len(record.errors):
            with suppress(msgspec.DecodeError):
                _add_refused(parsed, msgspec.json.decode(record.errors, type=list[Problem]))
        if record.data is None and record.id is None and (len(record.errors) or len(record.meta)):
            parsed.skipped["response without tweets"] += 1
            continue
        page = Page(line, from_iso(record.twarc.retrieved_at) if record.twarc else None)
        if record.includes:
            _include(parsed, record.includes, page)
        data = record if record.data is None else record.data
        tweets = data if isinstance(data, list) else [data]
        parsed.records += max(len(tweets) - 1, 0)
        others = []
        for place, tweet in enumerate(tweets):
            if tweet.text is None:
                others.append(place)
            else:
                _add(parsed, page, tweet, CAPTURED)
        if others:
            _add_notices(parsed, line, json, others)


def read_includes(source: Source, parsed: Parsed) -> None:
    for line, includes in json_records(source, parsed, Includes):
        page = Page(line)
        _include(parsed, includes, page)
        for user in page.users.values():
            if user.protected:
                parsed.notices.append(ACCOUNT, user.id, PROTECTED, True, None)
        tweets, page.tweets = page.tweets, {}
        for tweet in tweets.values():
            _add(parsed, page, tweet, LOOSE)


def read_errors(source: Source, parsed: Parsed) -> None:
    _add_refused(parsed, [problem for _, problem in json_records(source, parsed, Problem)])


def _first_item(record: dict[str, Any]) -> dict[str, Any]:
    data = record.get("data")
    first = data[0] if isinstance(data, list) and data else data
    return first if isinstance(first, dict) else record


def _include(parsed: Parsed, includes: Includes, page: Page) -> None:
    page.tweets = {tweet.id: tweet for tweet in includes.tweets or includes.posts or ()}
    for user in includes.users or ():
        page.users[user.id] = user
        _add_user(parsed, user, page)


def _add(parsed: Parsed, page: Page, tweet: Tweet, known: int) -> None:
    shared, retweet, is_reply = None, False, False
    for reference in tweet.referenced_tweets or tweet.referenced_posts or ():
        if reference.type == "replied_to":
            is_reply = True
        elif reference.type and not retweet:
            shared, retweet = reference, reference.type != "quoted"
    author = tweet.author
    if isinstance(author, User):
        _add_user(parsed, author, page)
    else:
        author = page.users.get(tweet.author_id)
    if author and author.protected:
        parsed.notices.append(STATUS, tweet.id, PROTECTED, True, None)
    count = None
    if metrics := tweet.public_metrics:
        count = metrics.repost_count if metrics.retweet_count is None else metrics.retweet_count
    if not (known == EMBEDDED and parsed.is_repeat(known, tweet.id, count)):
        text, has_media, has_link = (None, None, None) if shared else _content(tweet)
        at, target = tweet.created_at or snowflake_time(tweet.id), shared and shared.id
        link = None if shared else tweet_link(tweet.id)
        parsed.statuses.append(
            page.line,
            known,
            tweet.id,
            tweet.author_id,
            at,
            text,
            target,
            not retweet,
            None,
            count,
            link,
            tweet.lang,
            has_media,
            has_link,
            is_reply,
        )
    versions = tweet.edit_history_tweet_ids or tweet.edit_history_post_ids
    if not retweet and isinstance(versions, tuple) and len(versions) > 1:
        add_edits(parsed, page.line, versions, tweet.author_id, known)
        if versions[0] != tweet.id:
            _add_included(parsed, page, page.tweets.get(versions[0], ADDED))
    if shared and shared.id:
        original = page.tweets.get(shared.id, shared)
        if original is not ADDED and not _add_included(parsed, page, original) and retweet:
            _add_from_retweet(parsed, page, shared.id, tweet, count)


def _add_included(parsed: Parsed, page: Page, tweet: Tweet) -> bool:
    """Returns whether enough of it is there."""
    if tweet.author_id:
        page.tweets[tweet.id] = ADDED
        _add(parsed, page, tweet, EMBEDDED)
    return bool(tweet.author_id)


def _content(tweet: Tweet) -> tuple[str | None, bool | None, bool | None]:
    """Its whole text, and whether it has media and a link."""
    note = tweet.note_tweet or tweet.note_post
    whole = note if note and note.text else tweet
    has_media: bool | None = bool(tweet.attachments and tweet.attachments.media_keys)
    has_link: bool | None = False
    try:
        for url in decode_urls(whole.entities if len(whole.entities) else tweet.entities).urls:
            if url.display_url.startswith(("pic.twitter.com/", "pic.x.com/")):
                has_media = True
            else:
                has_link = True
    except ValueError:
        if "://" in (whole.text or ""):  # without entities, a link and a picture look the same
            has_media, has_link = has_media or None, None
    return whole.text, has_media, has_link


def _add_from_retweet(parsed: Parsed, page: Page, original: str, retweet: Tweet, count: int | None) -> None:
    """What a retweet says of an original that did not come with it."""
    prefix = RETWEET_PREFIX.match(retweet.text or "")
    if not prefix or parsed.is_repeat(DERIVED, original, count):
        return
    author = _user_called(prefix[1], retweet.entities, page)
    if author:
        _add_user(parsed, author, page)
        add_unseen(parsed, page.line, original, author.id, retweet.text, count)
        if author.protected:
            parsed.notices.append(STATUS, original, PROTECTED, True, None)
    else:
        parsed.by_handle.append(page.line, original, prefix[1], retweet.text, count, tweet_link(original))


def _add_notices(parsed: Parsed, line: int, json: Json, places: Sequence[int]) -> None:
    if not (notice := decoded(parsed, line, json, Notice)):
        return
    if notice.action and (named := notice.exact_id()):
        add_result(parsed, named, notice.action, notice.reason, notice.redacted_at)
        return
    events = notice.data if isinstance(notice.data, list) else [notice.data or notice]
    for place in places:
        if not add_event(parsed, events[place]):
            parsed.reject(line, "not a tweet")


def _add_refused(parsed: Parsed, problems: list[Problem]) -> None:
    """The API refuses a tweet that is no longer public, though its retweets still carry the text."""
    for problem in problems:
        is_refusal = problem.type.endswith("/not-authorized-for-resource") and not problem.field
        if is_refusal and problem.resource_type in ("tweet", "post"):
            parsed.notices.append(STATUS, problem.resource_id, PRIVATE, True, None)


def _add_user(parsed: Parsed, user: User, page: Page) -> None:
    followers = user.public_metrics and count_in(user.public_metrics.followers_count)
    parsed.user_details.append(user.id, user.username, user.name, followers, page.seen_at)
    if user.protected:
        parsed.protected.add(user.id)


def _user_called(name: str, entities: Raw, page: Page) -> User | None:
    mentions: tuple[User, ...] = ()
    with suppress(ValueError):
        mentions = decode_mentions(entities).mentions
    for user in (*mentions, *page.users.values()):
        if user.id and (user.username or "").lower() == name.lower():
            return page.users.get(user.id, user)
    return None
