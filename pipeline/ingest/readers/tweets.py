"""A tweet that holds its author and the tweet it shares, as API v1.1, X's GraphQL and the scrapers all write it."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from cassim.pipeline.ingest.readers.json_shapes import AnyCount, Identified, count_in
from cassim.pipeline.ingest.readers.parsed import EMBEDDED, PROTECTED, STATUS, Parsed
from cassim.pipeline.ingest.readers.snowflake import add_edits, snowflake_time, tweet_link


class User(Identified, gc=False):
    name: str | None = None
    screen_name: str | None = None
    protected: bool | None = None
    followers_count: AnyCount = None


class Edits(Struct, gc=False):
    edit_tweet_ids: Sequence[str | int] = ()


class Tweet(Identified, gc=False):
    """The names are v1.1's. Each format says where it keeps the rest."""

    created_at: str | int | None = None
    text: str | None = None
    full_text: str | None = None
    user: User | None = None
    retweeted_status: Tweet | None = None
    retweeted_status_id_str: str | None = None
    quoted_status_id_str: str | None = None
    quoted_status: Tweet | None = None
    retweet_count: AnyCount = None
    lang: str | None = None
    edit_history: Edits | None = None

    def content(self) -> tuple[str | None, bool | None, bool | None, bool]:
        """Its whole text, and whether it has media, has a link and is a reply."""
        raise NotImplementedError


def add_tweet(parsed: Parsed, line: int, tweet: Tweet, known: int, seen_at: int | None = None) -> str | None:
    """Returns its id. `seen_at` is when the record was retrieved, in microseconds."""
    tweet_id, user, count = tweet.id_str or tweet.exact_id(), tweet.user, count_in(tweet.retweet_count)
    author = user.id_str or user.exact_id() if user else None
    if user and user.protected:
        parsed.notices.append(STATUS, tweet_id, PROTECTED, True, None)
    is_repeat = known == EMBEDDED and author and parsed.is_repeat(known, tweet_id, count)
    if user and (seen_at or not is_repeat):
        parsed.user_details.append(author, user.screen_name, user.name, count_in(user.followers_count), seen_at)
    if tweet.retweeted_status:
        target, quote = add_tweet(parsed, line, tweet.retweeted_status, EMBEDDED, seen_at), False
    elif tweet.retweeted_status_id_str:
        target, quote = tweet.retweeted_status_id_str, False
    else:
        quoted = tweet.quoted_status and add_tweet(parsed, line, tweet.quoted_status, EMBEDDED, seen_at)
        target, quote = quoted or tweet.quoted_status_id_str, True
        if tweet.edit_history and len(tweet.edit_history.edit_tweet_ids) > 1:
            add_edits(parsed, line, tweet.edit_history.edit_tweet_ids, author)
    if is_repeat:
        return tweet_id
    text = link = has_media = has_link = is_reply = None
    if not target:
        text, has_media, has_link, is_reply = tweet.content()
        link = tweet_link(tweet_id, user.screen_name if user else None)
    at = str(tweet.created_at) if tweet.created_at else snowflake_time(tweet_id)
    parsed.statuses.append(
        line,
        known,
        tweet_id,
        author,
        at,
        text,
        target,
        quote,
        None,
        count,
        link,
        tweet.lang,
        has_media,
        has_link,
        is_reply,
    )
    return tweet_id
