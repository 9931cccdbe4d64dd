"""Whole frames of statuses, and the names, attributes and extra columns that come with what is read."""

from datetime import UTC, datetime

import polars as pl

from cassim.pipeline.ingest.readers.assemble import assemble
from cassim.pipeline.ingest.readers.options import ReadOptions
from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.readers.snowflake import snowflake_times
from cassim.pipeline.ingest.readers.status_tables import add_status_table
from cassim.pipeline.tables import POSTS


def at(minute: int) -> datetime:
    return datetime(2024, 3, 13, 14, minute, tzinfo=UTC)


def test_a_row_describes_the_statuses_that_it_reposts_and_quotes():
    unseen = {"original_user_id": "c", "original_at": at(2), "quoted_user_id": "d", "quoted_at": at(1)}
    rows = [
        {"id": "1", "user_id": "a", "at": at(0), "text": "hello", "language": "en"},
        {"id": "2", "user_id": "b", "at": at(5), "repost_of": "1"},
        {"id": "5", "user_id": "b", "at": at(6), "repost_of": "4", "quote_of": "3", "quoted_has_link": True, **unseen},
        {"id": "6", "user_id": None, "at": at(7)},
    ]
    parsed = Parsed(ReadOptions())
    add_status_table(parsed, pl.DataFrame(rows).with_row_index("line", 1), pl.DataFrame({"mood": list("wxyz")}))
    raw = assemble(parsed)
    assert raw.posts.columns == [*POSTS, "mood"]
    assert raw.posts.select("message_id", "author_id", "captured", "language", "has_link", "mood").rows() == [
        ("1", "a", True, "en", None, "w"),
        ("3", "d", False, None, True, None),
    ]
    assert raw.shares.sort("share_id").select("message_id", "user_id", "parent_id", "shared_at", "mood").rows() == [
        ("1", "b", "a", at(5), "x"),
        ("3", "c", "d", at(2), None),
        ("3", "b", "c", at(6), "y"),
    ]
    assert parsed.rejected.take().select("line", "reason").rows() == [(4, "no author id")]


def test_a_user_has_a_row_for_each_distinct_sighting_and_their_handle_is_an_alias():
    parsed = Parsed(ReadOptions())
    for followers, minute in ((10, 3), (10, 1), (11, 5)):
        parsed.user_details.append("a", "ann", "Ann", followers, at(minute))
    parsed.user_details.append("b", None, None, None, at(0))
    raw = assemble(parsed)
    assert raw.user_details.rows() == [("a", "ann", "Ann", 10, at(1)), ("a", "ann", "Ann", 11, at(5))]
    assert raw.aliases.select("alias", "user_id").unique().collect().rows() == [("@ann", "a")]


def test_a_column_of_tweet_ids_gives_their_times():
    ids = pl.DataFrame({"id": ["1767913502929850983", "20", "x"]})
    assert ids.select(snowflake_times(pl.col("id"))).to_series().to_list() == [at(0), None, None]
