"""Tweets as snscrape writes them, and twscrape after it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

from cassim.pipeline.ingest.readers import tweets
from cassim.pipeline.ingest.readers.json_records import json_records
from cassim.pipeline.ingest.readers.json_shapes import AnyCount, Unread
from cassim.pipeline.ingest.readers.parsed import CAPTURED, Parsed
from cassim.pipeline.ingest.readers.source import Source

UNAVAILABLE = ("snscrape.modules.twitter.Tombstone", "snscrape.modules.twitter.TweetRef")


class User(tweets.User, gc=False):
    screen_name: str | None = field(default=None, name="username")
    name: str | None = field(default=None, name="displayname")
    followers_count: AnyCount = field(default=None, name="followersCount")


class EditState(tweets.Edits, gc=False):
    edit_tweet_ids: Sequence[str | int] = field(default=(), name="editTweetIds")


class Media(Struct, gc=False):
    photos: Sequence[Unread] = ()
    videos: Sequence[Unread] = ()
    animated: Sequence[Unread] = ()


class Tweet(tweets.Tweet, gc=False):
    created_at: str | int | None = field(default=None, name="date")
    text: str | None = field(default=None, name="content")
    full_text: str | None = field(default=None, name="rawContent")
    user: User | None = None
    retweeted_status: Tweet | None = field(default=None, name="retweetedTweet")
    quoted_status: Tweet | None = field(default=None, name="quotedTweet")
    retweet_count: AnyCount = field(default=None, name="retweetCount")
    edit_history: tweets.Edits | None = field(default=None, name="editControl")  # twscrape's
    edit_state: EditState | None = field(default=None, name="editState")  # snscrape's
    replied_to: Any = field(default=None, name="inReplyToTweetId")
    links: list[Unread] | None = None
    outlinks: list[str] | str | None = None  # before snscrape 0.5
    media: list[Unread] | Media | None = None
    kind: str | None = field(default=None, name="_type")

    def __post_init__(self) -> None:
        self.edit_history = self.edit_history or self.edit_state

    def content(self) -> tuple[str | None, bool | None, bool | None, bool]:
        media = self.media
        has_media = bool(media.photos or media.videos or media.animated) if isinstance(media, Media) else bool(media)
        return self.full_text or self.text, has_media, bool(self.links or self.outlinks), bool(self.replied_to)


def matches(record: dict[str, Any]) -> bool:
    is_tweet = isinstance(record.get("user"), dict) and {"id", "date"} <= record.keys()
    is_theirs = "rawContent" in record or {"content", "retweetedTweet"} <= record.keys()
    return (is_tweet and is_theirs) or record.get("_type") in UNAVAILABLE


def read(source: Source, parsed: Parsed) -> None:
    for line, tweet in json_records(source, parsed, Tweet):
        if tweet.kind in UNAVAILABLE:
            parsed.skipped["unavailable tweet"] += 1
        elif tweet.user and tweet.created_at:
            tweets.add_tweet(parsed, line, tweet, CAPTURED)
        else:
            parsed.reject(line, "not a tweet")
