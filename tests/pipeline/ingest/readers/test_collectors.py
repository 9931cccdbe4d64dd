"""Tables with one row for each status: the user's own, and what is odd about each collector's."""

import json

import polars as pl
import pytest

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.clean import NO_POST
from cassim.pipeline.ingest.reading import ingest

T = 1710338400  # 14:00 on 13 March 2024
FIRST, SECOND, THIRD = "1767913502929850983", "1767914761221050983", "1767915767854010983"  # 14:00, 14:05, 14:09
MINUTE = pl.selectors.datetime().dt.strftime("%H:%M")


@pytest.fixture
def read(tmp_path):
    def read(*files, **settings):
        for number, content in enumerate(files):
            (tmp_path / f"part{number}").write_text(content if isinstance(content, str) else json.dumps(content))
        return ingest(tmp_path, **settings)

    return read


def shares(found):
    return found.shares.select("message_id", "user_id", MINUTE, "parent_id").rows()


def test_reposts_quotes_and_originals_without_a_row(read):
    found = read(
        "id,user,time,repost_of,quote_of,original_author_id,original_posted_at,username,mood\n"
        f"1,a,{T},0,,,,@ann,calm\n2,b,{T + 60},,1,,,bob,wry\n3,c,{T + 120},2,,,,,glad\n"
        f"4,c,{T + 180},8,,x,{T - 60},,\n5,d,{T + 240},,9,y,{T - 120},,\n6,d,{T + 300},7,,,,,\n"
    )
    assert found.posts.select("message_id", "author_id", MINUTE, "captured", "mood").rows() == [
        ("9", "y", "13:58", False, None),
        ("8", "x", "13:59", False, None),
        ("1", "a", "14:00", True, "calm"),
    ]
    assert shares(found) == [
        ("1", "b", "14:01", "a"),
        ("1", "c", "14:02", "b"),
        ("8", "c", "14:03", "x"),
        ("9", "d", "14:04", "y"),
    ]
    assert found.shares["mood"].to_list() == ["wry", "glad", None, None]
    assert found.rejected.rows() == [("part0", 7, NO_POST)]
    assert found.user_details.select("user_id", "handle").collect().rows() == [("a", "ann"), ("b", "bob")]


def test_rtweet_has_prefixed_ids_utc_times_and_protected_accounts(read):
    found = read(
        "user_id,status_id,created_at,screen_name,text,retweet_status_id,retweet_user_id,retweet_screen_name,"
        "retweet_followers_count,retweet_count,protected,lang,media_url\n"
        f"x2,x{SECOND},2024-03-13 14:05:00,bob,Hello,x{FIRST},x1,ann,70,9,FALSE,en,NA\n"
        f"x3,x{THIRD},2024-03-13 14:09:00,cy,Secret,NA,NA,NA,NA,0,TRUE,en,NA\n",
        timezone="Asia/Tokyo",
    )
    assert found.posts.select("author_id", "text", "reported_shares", "link", "language", "has_media").rows() == [
        ("1", "Hello", 9, f"https://x.com/ann/status/{FIRST}", "en", False)
    ]
    assert shares(found) == [(FIRST, "2", "14:05", "1")]
    details = found.user_details.sort("user_id").collect()
    assert details.rows() == [("1", "ann", None, 70, None), ("2", "bob", None, None, None)]
    assert found.account.skipped == {"private": 1}


def test_twitwi_marks_the_originals_that_it_only_met_in_retweets(read):
    header = "id,timestamp_utc,user_id,retweeted_id,collected_via\n"
    found = read(f"{header}1,{T},a,,retweet|quote\n2,{T + 60},b,1,search\n3,{T + 90},b,,retweet|stream\n")
    assert found.posts.select("message_id", "captured").rows() == [("1", False), ("3", True)]


def test_a_quote_of_a_bluesky_list_is_a_post(read):
    post, listed = "at://a/app.bsky.feed.post/1", "at://a/app.bsky.graph.list/1"
    rows = f"{post},a,{T},\nq,b,{T + 60},{post}\nr,c,{T + 60},{listed}\n"
    found = read("uri,user_did,timestamp_utc,quoted_uri\n" + rows)
    assert (found.posts["message_id"].to_list(), shares(found)) == ([post, "r"], [(post, "b", "14:01", "a")])


def test_a_quoted_bluesky_post_without_a_time_has_that_of_its_key(read):
    post = "at://a/app.bsky.feed.post/3m7hzqrjojp2o"
    found = read(f"uri,user_did,timestamp_utc,quoted_uri,quoted_user_did\nq,b,1765197000,{post},a\n")
    assert found.posts.select("author_id", MINUTE).rows() == [("a", "12:28")]


def test_information_operations_cut_times_to_the_minute_and_may_omit_the_author(read):
    original, retweet = (int(FIRST) + (seconds * 1000 << 22) for seconds in (20, 40))
    header = "tweetid,userid,tweet_text,tweet_time,retweet_userid,retweet_tweetid\n"
    found = read(f"{header}{retweet},h4sh=,RT @ann: Hello,2024-03-13 14:00,,{original}\n")
    assert found.posts.select("author_id", "text", pl.col("posted_at").dt.second()).rows() == [("@ann", "Hello", 20)]
    assert found.shares["shared_at"].dt.second().to_list() == [40]


def test_a_retweet_without_an_id_goes_to_the_latest_such_tweet_before_it_in_any_file(read):
    header, text = "id,time,from_user_name,from_user_id,text\n", "word " * 40
    cut = f"RT @ANN: {text}"[:139] + "…"
    retweets = f"4,{T + 60},bob,b,{cut}\n5,{T + 180},cy,c,{cut}\n6,{T + 180},cy,c,RT @ann: Other\n"
    originals = f"1,{T},ann,a,{text}\n2,{T + 120},ann,a,{text}\n3,{T + 30},dan,d,{text}\n"
    found = read("Title\n" + header + retweets, header + originals)
    assert shares(found) == [("1", "b", "14:01", "a"), ("2", "c", "14:03", "a")]
    assert found.rejected.rows() == [("part0", 5, NO_POST)]


def test_telegram_keeps_private_chats_out_and_tells_forwards_from_posts(read):
    def chat(number, kind, *messages):
        own = {"type": "message", "from": f"Chat {number}", "from_id": f"channel{number}", "text": "News"}
        rows = [own | {"id": n, "date_unixtime": str(T + 60 * number)} | more for n, more in enumerate(messages, 1)]
        return {"name": f"Chat {number}", "type": kind, "id": number, "messages": rows}

    chats = [
        chat(1, "public_channel", {"photo": "a.jpg"}, {"type": "service"}),
        chat(2, "public_supergroup", {"forwarded_from": "Renamed", "forwarded_from_id": "channel1"}),
        chat(3, "public_channel", {"forwarded_from": None}),
        chat(4, "personal_chat", {"forwarded_from": "Chat 1"}, {"text": "secret"}),
    ]
    found = read({"about": "Here is the data you requested.", "chats": {"list": chats}})
    assert found.posts.select("message_id", "link", "has_media").rows() == [("1/1", "https://t.me/c/1/1", True)]
    assert shares(found) == [("1/1", "channel2", "14:02", "channel1")]
    assert found.account.skipped == {"private": 2, "like or other event": 1, NO_POST: 1}


def test_own_mapping_comes_before_a_collector_and_a_forced_one_must_fit(read):
    text = f"id,timestamp_utc,user_id,retweeted_id\n2,{T},b,1\n3,{T + 60},c,1\n"
    found = read(text, columns={"message_id": "retweeted_id", "shared_at": "timestamp_utc"})
    assert (found.account.formats, shares(found)) == (["plain"], [("1", "c", "14:01", None)])
    with pytest.raises(CassimError, match="lacks the columns of rtweet"):
        read(text, format="rtweet")
