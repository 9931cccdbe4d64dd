"""Tweets as twarc-csv writes them. A retweet's row carries the original's text and counts."""

import polars as pl

from cassim.pipeline.ingest.privacy.aliases import HANDLE
from cassim.pipeline.ingest.readers.columns import simplified
from cassim.pipeline.ingest.readers.counts import parse_counts
from cassim.pipeline.ingest.readers.delimited import find_header, read_columns
from cassim.pipeline.ingest.readers.ids import exact_ids
from cassim.pipeline.ingest.readers.parsed import CAPTURED, PROTECTED, STATUS, Parsed
from cassim.pipeline.ingest.readers.snowflake import add_edits, add_unseen, snowflake_time
from cassim.pipeline.ingest.readers.source import Source, UnrecognisedError

RETWEETED, QUOTED = "referenced_tweets.retweeted.id", "referenced_tweets.quoted.id"
IDS = ("id", "author_id", RETWEETED, "retweeted_user_id", QUOTED, "quoted_user_id")
HANDLES = {
    "author_id": "author.username",
    "retweeted_user_id": "retweeted_username",
    "quoted_user_id": "quoted_username",
}
OTHERS = (
    "created_at",
    "text",
    "public_metrics.retweet_count",
    "edit_history_tweet_ids",
    "author.protected",
    *HANDLES.values(),
)
SPELLINGS = {simplified(name): name for name in IDS + OTHERS}


def is_header(names: list[str]) -> bool:
    return {"id", "author_id", RETWEETED} <= {SPELLINGS.get(simplified(name)) for name in names}


def read(source: Source, parsed: Parsed) -> None:
    header = find_header(source, is_header)
    if header is None:
        raise UnrecognisedError(f"{source.name} lacks twarc-csv's columns id, author_id and {RETWEETED}.")
    # Reversed, so that author_id wins over author.id, which comes later and simplifies to the same.
    theirs = {SPELLINGS[key]: name for name in reversed(header.names) if (key := simplified(name)) in SPELLINGS}
    rows = read_columns(source, parsed, header, list(theirs.values())).select("line", **theirs)
    rows = rows.with_columns(pl.lit(None, pl.String).alias(name) for name in IDS + OTHERS if name not in rows.columns)
    rows = rows.with_columns(exact_ids(rows[name], f"column {name} of {source.name}") for name in IDS)
    for user, handle in HANDLES.items():
        parsed.user_aliases.extend(rows.select(user_id=user, kind=pl.lit(HANDLE), alias=handle).drop_nulls())
    for tweet in rows.filter(pl.col("author.protected").str.to_lowercase().is_in(["true", "1", "1.0"]))["id"]:
        parsed.notices.append(STATUS, tweet, PROTECTED, True, None)
    rows = rows.select(
        "line",
        *IDS,
        "created_at",
        pl.col("text").str.replace_all("\\n", "\n", literal=True),
        parse_counts(rows["public_metrics.retweet_count"]),
        pl.col("edit_history_tweet_ids").fill_null("").str.extract_all(r"\d+"),
    )
    for line, tweet, author, retweeted, retweetee, quoted, quotee, at, text, count, versions in rows.iter_rows():
        target = retweeted or quoted
        at = at or snowflake_time(tweet)
        parsed.statuses.append(line, CAPTURED, tweet, author, at, text, target, not retweeted, None, count)
        if retweeted:
            add_unseen(parsed, line, retweeted, retweetee, text, count, quoted=quoted)
        else:
            add_edits(parsed, line, versions, author)
        if quoted:
            add_unseen(parsed, line, quoted, quotee)
