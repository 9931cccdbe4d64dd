"""The tables that collectors write, with one row for each status: their headers, and what is odd about each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from cassim.pipeline.ingest.readers.bluesky_records import tid_time
from cassim.pipeline.ingest.readers.columns import simplified
from cassim.pipeline.ingest.readers.reposts_by_text import retweeted_handle
from cassim.pipeline.ingest.readers.snowflake import snowflake_times
from cassim.pipeline.tables import TIME

EPOCH = "%s"


@dataclass(frozen=True)
class Collector:
    format: str
    needs: str  # the columns by which it is known, in our names
    columns: str  # as ours=theirs, with ours from `status_rows.COLUMNS`; of several|names, the first present
    clock: str | None = None  # how it writes times, which are UTC
    tweets: bool = False  # an id tells its time, and a retweet has the original's text and count
    adjust: Callable[[pl.DataFrame], pl.DataFrame] = lambda rows: rows  # once the columns have their types
    id_prefix: str = ""

    @cached_property
    def their_names(self) -> dict[str, list[str]]:
        """For each of our names, simplified."""
        pairs = (pair.split("=") for pair in self.columns.split())
        return {ours: list(map(simplified, theirs.split("|"))) for ours, theirs in pairs}

    def match(self, names: Iterable[str]) -> dict[str, str] | None:
        """From our names to those of a header, if it is this collector's."""
        # Reversed, so that author_id wins over author.id, which comes later and simplifies to the same.
        present = {simplified(name): name for name in reversed(list(names))}
        if any(present.keys().isdisjoint(self.their_names[ours]) for ours in self.needs.split()):
            return None
        return {
            ours: present[name]
            for ours, theirs in self.their_names.items()
            for name in reversed(theirs)
            if name in present
        }


def _line_breaks(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.col("text").str.replace_all("\\n", "\n", literal=True))


def _embedded(rows: pl.DataFrame) -> pl.DataFrame:
    """twitwi also gives a row to each status that it met only inside another."""
    return rows.with_columns(captured=~pl.col("collected_via").str.contains(r"^((retweet|quote|thread)\|?)+$"))


def _reposts_from_flags(rows: pl.DataFrame) -> pl.DataFrame:
    """A repost has no row or id of its own: the post's row is written again, and names who reposted it and when."""
    quotes_a_post = pl.col("quote_of").str.contains("/app.bsky.feed.post/", literal=True)  # not a list or a feed
    posts = _embedded(rows).with_columns(pl.when(quotes_a_post).then("quote_of"))
    keys = posts.select(pl.when(pl.col("quoted_at").is_null()).then(pl.col("quote_of").str.split("/").list.last()))
    told = pl.Series([tid_time(key) if key else None for key in keys.to_series()], dtype=pl.Int64).cast(TIME)
    posts = posts.with_columns(pl.col("quoted_at").fill_null(told))  # the firehose gives none
    reposts = posts.drop_nulls("reposter_user_id").select(
        "line",
        id=pl.format("{} by {}", "id", "reposter_user_id"),
        user_id="reposter_user_id",
        handle="reposter_handle",
        at="reposter_at",
        repost_of="id",
    )
    captured = pl.col("captured").fill_null(True) & pl.col("reposter_user_id").is_null()
    return pl.concat([posts.with_columns(captured=captured), reposts], how="diagonal")


def _seconds_and_authors(rows: pl.DataFrame) -> pl.DataFrame:
    """Times are cut to the minute, and some releases name a retweeted author only in the text."""
    exact = snowflake_times(pl.col("id"))
    known = rows.select("handle", "user_id").drop_nulls().unique("handle")
    named = pl.when(pl.col("repost_of").is_not_null()).then(retweeted_handle(pl.col("text")))
    rows, handle = rows.with_columns(original_handle=named), pl.col("original_handle")
    author = handle.replace_strict(known["handle"], known["user_id"], default="@" + handle)
    return rows.with_columns(
        at=pl.when(exact.dt.truncate("1m") == pl.col("at")).then(exact).otherwise("at"),
        original_user_id=pl.coalesce("original_user_id", author),
    )


def _forwards_by_author_and_time(rows: pl.DataFrame) -> pl.DataFrame:
    """A forward gives only these two of its original, so they serve as a second id of every message."""

    def key(whose: str) -> pl.Expr:
        return pl.format("{}/{}", whose + "user_id", pl.col(whose + "at").dt.epoch("s"))

    return rows.with_columns(repost_of=key("original_"), other_id=key(""), original_text="text")


COLLECTORS = (
    Collector(
        "twarc-csv",
        "id user_id repost_of",
        """
        id=id user_id=author_id at=created_at text=text language=lang handle=author.username name=author.name
        protected=author.protected followers=author.public_metrics.followers_count seen_at=__twarc.retrieved_at
        repost_of=referenced_tweets.retweeted.id quote_of=referenced_tweets.quoted.id
        original_user_id=retweeted_user_id original_handle=retweeted_username quoted_user_id=quoted_user_id
        quoted_handle=quoted_username reported_shares=public_metrics.retweet_count versions=edit_history_tweet_ids
        is_reply=referenced_tweets.replied_to.id has_media=attachments.media_keys has_link=entities.urls
        """,
        tweets=True,
        adjust=_line_breaks,
    ),
    Collector(
        "twitwi",
        "id user_id at repost_of",
        """
        id=id user_id=user_id at=timestamp_utc text=text language=lang handle=user_screen_name name=user_name
        followers=user_followers repost_of=retweeted_id original_at=retweeted_timestamp_utc
        original_user_id=retweeted_user_id original_handle=retweeted_user quote_of=quoted_id
        quoted_at=quoted_timestamp_utc quoted_user_id=quoted_user_id quoted_handle=quoted_user
        reported_shares=retweet_count link=url collected_via=collected_via is_reply=to_tweetid has_media=media_urls
        has_link=links
        """,
        clock=EPOCH,
        tweets=True,
        adjust=_embedded,
    ),
    Collector(
        "twitwi-bluesky",
        "id user_id at",
        """
        id=uri user_id=user_did at=timestamp_utc text=original_text|text handle=user_handle name=user_display_name
        language=user_langs reposter_user_id=repost_by_user_did reposter_handle=repost_by_user_handle
        reposter_at=repost_timestamp_utc quote_of=quoted_uri quoted_at=quoted_timestamp_utc
        quoted_user_id=quoted_user_did quoted_handle=quoted_user_handle quoted_link=quoted_url
        reported_shares=repost_count link=url collected_via=collected_via is_reply=to_post_uri has_media=media_urls
        has_link=links
        """,
        clock=EPOCH,
        adjust=_reposts_from_flags,
    ),
    Collector(
        "rtweet",
        "id user_id at repost_of",
        """
        id=status_id user_id=user_id at=created_at text=text language=lang handle=screen_name name=name
        followers=followers_count protected=protected repost_of=retweet_status_id original_at=retweet_created_at
        original_text=retweet_text original_user_id=retweet_user_id original_handle=retweet_screen_name
        original_name=retweet_name original_followers=retweet_followers_count quote_of=quoted_status_id
        quoted_at=quoted_created_at quoted_text=quoted_text quoted_user_id=quoted_user_id
        quoted_handle=quoted_screen_name quoted_name=quoted_name quoted_followers=quoted_followers_count
        reported_shares=retweet_count quoted_reported_shares=quoted_retweet_count link=status_url
        is_reply=reply_to_status_id has_media=media_url has_link=urls_url
        """,
        clock="%Y-%m-%d %H:%M:%S",
        tweets=True,
        id_prefix="x",  # which write_as_csv adds, to keep spreadsheets from rounding
    ),
    Collector(
        "x-information-operations",
        "id user_id at repost_of",
        """
        id=tweetid user_id=userid at=tweet_time text=tweet_text handle=user_screen_name name=user_display_name
        followers=follower_count repost_of=retweet_tweetid original_user_id=retweet_userid
        quote_of=quoted_tweet_tweetid reported_shares=retweet_count language=tweet_language
        is_reply=in_reply_to_tweetid has_link=urls
        """,
        clock="%Y-%m-%d %H:%M",
        tweets=True,
        adjust=_seconds_and_authors,
    ),
    Collector(
        "tcat",
        "id user_id at text handle",
        """
        id=id user_id=from_user_id at=time|created_at text=text language=lang handle=from_user_name
        name=from_user_realname followers=from_user_followercount repost_of=retweet_id quote_of=quoted_status_id
        reported_shares=retweet_count is_reply=in_reply_to_status_id has_media=media_id has_link=urls
        """,
        clock=EPOCH,
        tweets=True,
    ),
    Collector(
        "4cat",
        "id user_id at text handle is_repost",
        """
        id=id user_id=author_id at=unix_timestamp|timestamp text=body link=link handle=author name=author_fullname
        followers=author_followers is_repost=is_retweet repost_of=retweeted_tweet_id original_handle=retweeted_user
        quote_of=quote_tweet_id|quoted_tweet_id reported_shares=retweet_count language=language_guess is_reply=is_reply
        has_media=images has_link=urls
        """,
        clock=EPOCH,
        tweets=True,
    ),
    Collector(
        "4cat-telegram",
        "id user_id at original_user_id original_at",
        """
        id=id user_id=author at=unix_timestamp text=body handle=author_username name=author_name is_reply=is_reply
        original_user_id=author_forwarded_from_id original_at=unix_timestamp_forwarded_from
        original_handle=author_forwarded_from_username original_name=author_forwarded_from_name
        has_media=attachment_data has_link=link_attached
        """,
        clock=EPOCH,
        adjust=_forwards_by_author_and_time,
    ),
    Collector(
        "coordination-toolkit",
        "id user_id at repost_of is_reply",
        """
        id=message_id user_id=user_id at=timestamp text=message handle=username repost_of=repost_id is_reply=reply_id
        has_link=urls
        """,
    ),
)
