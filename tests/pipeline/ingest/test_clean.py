import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cassim.pipeline.ingest.clean import clean_text
from cassim.pipeline.ingest.reading import ingest_frames


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        ("RT @user_1: Fish &amp; chips https://t.co/x1\n#lunch", "Fish & chips #lunch"),
        ("the ART of URLs URL", "the ART of URLs"),
        ("@a@example.org @b.bsky.social write to me@example.org", "write to me@example.org"),
        ("@user1こんにちは //@用户:好", "こんにちは // 好"),
        ("&amp;gt; R&D &notes", "> R&D &notes"),
        ("RT @user1: http://t.co/…", None),
        ("thanks @jane-doe.bsky.social and @a.b-c.com.", "thanks and ."),
        ("@Jane-Doe@Social.example-1.org: @ann-the well-known one", "-the well-known one"),
        ("see bit.ly/3x, NYTimes.com/2024/03/a... or (example.org) 看t.cn/Ab", "see or ( ) 看"),
        ("Node.js/Vue U.S./UK 3.5/5 it.comes a@b.c.com", "Node.js/Vue U.S./UK 3.5/5 it.comes a@b.c.com"),
        (None, None),
    ],
)
def test_text(raw, cleaned):
    assert clean_text(pl.Series([raw], dtype=pl.String)).item() == cleaned


@settings(max_examples=100)
@given(st.lists(st.sampled_from(["RT", "&amp;", "gt;", "&#64;", "URL", "http://", "com", *"@a :é\n.-/"])))
def test_cleaning_twice_changes_nothing(pieces):
    once = clean_text(pl.Series(["".join(pieces)]))
    assert clean_text(once).equals(once)


POSTS = pl.DataFrame({"message_id": ["n", "m", "m"], "author_id": ["b", "a", "a"], "posted_at": [20, 10, 10]})
SHARES = pl.DataFrame(
    [
        ("m", "b", 15, "c"),
        ("m", "b", 12, "c"),  # c comes later
        ("m", "c", 13, "b"),
        ("m", "a", 14, None),
        ("m", "d", 9, None),
        ("m", "e", 30, "e"),
        ("n", "c", 20, "b"),
        ("x", "c", 20, None),
    ],
    schema=["message_id", "user_id", "shared_at", "parent_id"],
    orient="row",
)
FOLLOWS = pl.DataFrame({"follower_id": ["b", "c", "e"], "followee_id": "a", "followed_at": [None, 5, 25]})


def rows(found):
    return found.shares.drop("share_id").with_columns(pl.col("shared_at").dt.epoch("s")).rows()


def test_shares():
    found = ingest_frames(POSTS, SHARES)
    assert found.posts["message_id"].to_list() == ["m", "n"]
    assert rows(found) == [("m", "b", 12, None), ("m", "c", 13, "b"), ("m", "e", 30, None), ("n", "c", 20, "b")]
    assert found.collection.skipped == {
        "repeated post": 1,
        "repeated share": 1,
        "share by the author": 1,
        "share earlier than its post": 1,
        "share of a message that was never captured": 1,
    }
    assert found.rejected["line"].to_list() == [5, 8]


def test_excluded_users_vanish():
    found = ingest_frames(POSTS, SHARES, FOLLOWS, exclude_users=["b"])
    assert found.posts["message_id"].to_list() == ["m"]
    assert rows(found) == [("m", "c", 13, None), ("m", "e", 30, None)]
    assert found.follows.collect()["follower_id"].to_list() == ["c", "e"]


def test_texts_can_be_left_out():
    posts = POSTS.with_columns(text=pl.lit("some words"))
    assert ingest_frames(posts, SHARES).collection.has_text
    assert ingest_frames(posts, SHARES, text=False).posts["text"].count() == 0


def test_nothing_is_later_than_as_of():
    as_of = pl.from_epoch(pl.Series([13])).item()
    found = ingest_frames(POSTS, SHARES, FOLLOWS, as_of=as_of)
    assert found.posts["message_id"].to_list() == ["m"]
    assert rows(found) == [("m", "b", 12, None), ("m", "c", 13, "b")]
    assert found.follows.collect()["follower_id"].to_list() == ["b", "c"]
    assert found.collection.end.isoformat() == "1970-01-01T00:00:13+00:00"
