"""Tweets as X's website receives them: the items that Zeeschuimer and 4CAT export, and whole responses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct, field

from cassim.pipeline.ingest.readers import tweets, twitter_v1
from cassim.pipeline.ingest.readers.json_records import decoded, records_with_json
from cassim.pipeline.ingest.readers.json_shapes import AnyCount, Unread, from_milliseconds
from cassim.pipeline.ingest.readers.parsed import CAPTURED, PRIVATE, STATUS, Parsed
from cassim.pipeline.ingest.readers.source import Source

HOLDERS = ("tweet_results", "tweetResult")  # where a response has its tweets, at any depth
Value = TypeVar("Value")


class Result(Struct, Generic[Value], gc=False):
    result: Value | None = None


class Relationships(Struct, gc=False):
    followers: AnyCount = None


class User(tweets.User, gc=False):
    """X has been moving these fields out of `legacy`, and files have them in either place."""

    rest_id: str | None = None
    legacy: tweets.User | None = None
    core: tweets.User | None = None
    privacy: tweets.User | None = None
    relationship_counts: Relationships | None = None


class Core(Struct, gc=False):
    user_results: Result[User] | None = None


class Note(Struct, gc=False):
    text: str | None = None
    entity_set: twitter_v1.Entities | None = None


class Notes(Struct, gc=False):
    note_tweet_results: Result[Note] | None = None


class EditControl(tweets.Edits, gc=False):
    edit_control_initial: tweets.Edits | None = None  # in all but the first version


class Legacy(twitter_v1.Tweet, gc=False):
    user_id_str: str | None = None
    retweeted_status_result: Result[Tweet] | None = None
    note: Note | None = None  # filled from outside `legacy`

    def content(self) -> tuple[str | None, bool | None, bool | None, bool]:
        text, has_media, has_link, is_reply = twitter_v1.Tweet.content(self)
        if self.note and self.note.text:
            text, has_link = self.note.text, bool(self.note.entity_set and self.note.entity_set.urls) or has_link
        return text, has_media, has_link, is_reply


class Collected(Struct, gc=False):
    timestamp_collected: int | float | str | None = None


class Tweet(Legacy, gc=False):
    """Where `legacy` is null, its fields are here."""

    rest_id: str | None = None
    core: Core | None = None
    legacy: Legacy | None = None
    edit_control: EditControl | None = None
    note_tweet: Notes | None = None
    quoted_status_result: Result[Tweet] | None = None
    trusted_friends_info_result: Unread | None = None  # for a Circle
    exclusive_tweet_info: Unread | None = None  # for subscribers
    tweet: Tweet | None = None  # one with a limit on its reach is wrapped once more


class Item(Tweet, gc=False):
    """Zeeschuimer has the tweet in `data`, and 4CAT turns that inside out."""

    data: Tweet | None = None
    timestamp_collected: int | float | str | None = None
    import_meta: Collected | None = field(default=None, name="__import_meta")


def matches(record: dict[str, Any]) -> bool:
    return _is_tweet(record) or _is_tweet(record.get("data")) or any(_tweets_in(record))


def read(source: Source, parsed: Parsed) -> None:
    for line, item, json in records_with_json(source, parsed, Item):
        outer = item.data or item
        if outer.legacy or outer.rest_id or outer.tweet:
            _add(parsed, line, outer, from_milliseconds((item.import_meta or item).timestamp_collected))
        elif response := decoded(parsed, line, json, dict):
            _add_response(parsed, line, response)


def _add_response(parsed: Parsed, line: int, response: dict[str, Any]) -> None:
    found = list(_tweets_in(response))
    if not found and response.keys().isdisjoint(("data", "errors")):
        parsed.reject(line, "not a tweet")
        return
    parsed.records += max(len(found) - 1, 0)
    parsed.skipped["response without tweets"] += not found
    for each in found:
        if tweet := decoded(parsed, line, msgspec.json.encode(each), Tweet):
            _add(parsed, line, tweet, None)


def _add(parsed: Parsed, line: int, outer: Tweet, seen_at: int | None) -> None:
    tweet = _in_old_shape(parsed, outer)
    if tweet is None:
        parsed.skipped["unavailable tweet"] += 1
    elif tweet.retweeted_status_result and not (tweet.retweeted_status or tweet.retweeted_status_id_str):
        parsed.skipped["retweet of an unavailable tweet"] += 1
    else:
        tweets.add_tweet(parsed, line, tweet, CAPTURED, seen_at)


def _in_old_shape(parsed: Parsed, outer: Tweet | None) -> Legacy | None:
    """`legacy` with all that v1.1 had in it. None for the placeholder of a tweet that cannot be shown."""
    if outer is None:
        return None
    outer = outer.tweet or outer
    tweet = outer.legacy or outer
    if not (tweet.created_at or tweet.full_text):
        return None
    tweet.id_str = outer.rest_id or tweet.id_str
    user = outer.core and outer.core.user_results and outer.core.user_results.result
    tweet.user = _gathered(user) if user else outer.user or tweets.User()
    tweet.user.id_str = tweet.user.id_str or tweet.user_id_str
    if tweet.retweeted_status_result:
        tweet.retweeted_status = _in_old_shape(parsed, tweet.retweeted_status_result.result)
    if outer.quoted_status_result:
        tweet.quoted_status = _in_old_shape(parsed, outer.quoted_status_result.result)
    if outer.edit_control:
        tweet.edit_history = outer.edit_control.edit_control_initial or outer.edit_control
    if outer.note_tweet and outer.note_tweet.note_tweet_results:
        tweet.note = outer.note_tweet.note_tweet_results.result
    if outer.trusted_friends_info_result or outer.exclusive_tweet_info:
        parsed.notices.append(STATUS, tweet.id_str, PRIVATE, True, None)
    return tweet


def _gathered(outer: User) -> tweets.User:
    user = outer.legacy or outer
    user.id, user.id_str = None, outer.rest_id  # `id` is GraphQL's own
    if outer.core:
        user.name, user.screen_name = outer.core.name or user.name, outer.core.screen_name or user.screen_name
    if outer.privacy:
        user.protected = user.protected or outer.privacy.protected
    if outer.relationship_counts:
        user.followers_count = outer.relationship_counts.followers
    return user


def _is_tweet(value: Any) -> bool:
    if not isinstance(value, dict) or not (
        "legacy" in value or value.get("__typename") == "TweetWithVisibilityResults"
    ):
        return False
    fields = value.get("legacy") or value
    return isinstance(fields, dict) and ("full_text" in fields or "tweet" in fields)


def _tweets_in(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _tweets_in(item)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key in HOLDERS:
                holders: Sequence[Any] = inner if isinstance(inner, list) else [inner]
                yield from (holder.get("result") or {} for holder in holders if isinstance(holder, dict))
            elif isinstance(inner, dict | list):
                yield from _tweets_in(inner)
