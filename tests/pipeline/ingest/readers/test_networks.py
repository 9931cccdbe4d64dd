"""What is particular to each format, on hand-worked cases."""

import gzip
import json
from datetime import UTC, datetime

import pytest

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.readers import source
from cassim.pipeline.ingest.reading import ingest


@pytest.fixture
def read(tmp_path):
    def read(*lines, name="data", **settings):
        text = "".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return ingest(tmp_path, **settings)

    return read


def tweet(number, **more):
    at = f"Mon Dec 02 14:{number:02}:00 +0000 2019"
    return {"id_str": str(number), "user": {"id_str": f"u{number}"}, "created_at": at, "text": f"t{number}", **more}


def edges(found):
    return found.shares.select("message_id", "user_id", "parent_id").rows()


def test_retweet_of_a_quote_shares_the_quoted_tweet(read):
    quote = tweet(2, quoted_status=tweet(1, retweet_count=7))
    found = read(tweet(3, retweeted_status=quote, quoted_status=tweet(1)), tweet(4, retweeted_status=tweet(1)))
    assert found.posts.select("message_id", "text", "captured").rows() == [("1", "t1", False)]
    assert edges(found) == [("1", "u2", "u1"), ("1", "u3", "u2"), ("1", "u4", "u1")]
    assert (found.collection.captured_retweets, found.collection.reported_retweets) == (1, 7)
    assert found.collection.start.isoformat() == "2019-12-02T14:03:00+00:00"
    assert found.collection.flawed == {"posted before the collection began": 1}


def test_deletes_remove_what_they_name(read):
    deletes = [{"delete": {"status": {"id_str": name}}} for name in ("1", "5")]
    retweets = [tweet(number, retweeted_status=tweet(of)) for number, of in ((3, 1), (4, 2), (5, 2))]
    found = read(*deletes, {"limit": {"track": 4}}, *retweets)
    assert found.posts["message_id"].to_list() == ["2"]
    assert edges(found) == [("2", "u4", "u2")]
    assert found.collection.skipped == {"deleted": 3, "stream notice": 1}


def test_edits_keep_the_first_version(read):
    edit = tweet(2, user={"id_str": "u1"}, edit_history={"edit_tweet_ids": ["1", "2"]})
    found = read(tweet(3, retweeted_status=edit), tweet(1), edit)
    assert found.posts.select("message_id", "text").rows() == [("1", "t1")]
    assert edges(found) == [("1", "u3", "u1")]


def test_unknown_originals_and_rings_of_quotes_are_skipped(read):
    found = read(tweet(1), *(tweet(n, quoted_status_id_str=str(of)) for n, of in ((2, 9), (3, 4), (4, 5), (5, 3))))
    assert found.rejected.rows() == [("data", n, "share of a message that was never captured") for n in (2, 3, 4, 5)]


def test_a_broken_line_costs_only_itself(read):
    lines = [json.dumps(tweet(number, text="half \ud83d")) for number in range(1, 59)]
    lines[0], lines[30] = lines[0][20:], lines[30][:50]
    found = read(*lines)
    assert len(found.posts) == 56
    assert found.rejected.rows() == [("data", line, "broken or cut-off JSON") for line in (1, 31)]
    with pytest.raises(CassimError, match=r"2 of 58 rows .* broken or cut-off JSON, first at line 1 of data"):
        read(*lines, max_rejected=0.01)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_cut_off_array_keeps_its_whole_tweets(read, indent):
    found = read(json.dumps([tweet(1), tweet(2), tweet(3)], indent=indent)[:-30])
    assert (len(found.posts), len(found.rejected)) == (2, 1)


def test_cut_off_gzip_is_refused(tmp_path):
    packed = gzip.compress("".join(json.dumps(tweet(number)) + "\n" for number in range(1, 60)).encode())
    (tmp_path / "a.gz").write_bytes(packed[:-40])
    with pytest.raises(CassimError, match=r"a\.gz is cut off or damaged"):
        ingest(tmp_path)


def test_limits(read, monkeypatch):
    def nested(depth):
        return json.dumps(tweet(2))[:-1] + ', "extra": ' + "[" * depth + "]" * depth + "}"

    assert len(read(tweet(1), nested(499)).posts) == 2
    with pytest.raises(CassimError, match=r"line 2 of data is nested"):
        read(tweet(1), nested(200_000))
    monkeypatch.setattr(source, "MAX_LINE", 2**20)
    with pytest.raises(CassimError, match=r"Line 2 of data is over the limit of 1 MiB"):
        read(tweet(1), tweet(2, text="x" * 2**20))


def test_follow_list_beside_tweets_with_a_forced_format(read, tmp_path):
    (tmp_path / "graph.csv").write_text("follower_id,followee_id\nu2,u1\n")
    (tmp_path / "README.md").write_text("Tweets, collected in 2019.\n")
    found = read(tweet(1), format="twitter-v1")
    assert found.follows.collect().rows() == [("u2", "u1", None)]
    assert list(found.collection.ignored_files) == ["README.md"]


def test_format_overrides_the_content(read):
    row = {"id": "1", "text": "hi", "author_id": "u1", "created_at": "2020-01-01T00:00:00Z"}
    assert read(row).collection.formats == ["twitter-v2"]
    assert read(row, format="plain", columns={"message_id": "id"}).collection.formats == ["plain"]
    with pytest.raises(CassimError, match="not a tweet"):
        read(row, format="twitter-v1")


def test_bluesky_via_quotes_and_deletes(read):
    def event(did, second, kind, key="k", operation="create", **record):
        commit = {"operation": operation, "collection": f"app.bsky.{kind}", "rkey": key, "record": record}
        return {"did": did, "time_us": (1_790_000_000 + second) * 10**6, "commit": commit}

    post = {"uri": "at://a/app.bsky.feed.post/3mptbyoeyc22k"}  # the key of a post made at 14:38:07
    found = read(
        event("b", 1, "feed.repost", subject=post),
        event("c", 2, "feed.repost", subject=post, via={"uri": "at://b/app.bsky.feed.repost/k"}),
        event("d", 3, "feed.post", text="look", embed={"record": {"record": post}}),
        event("e", 4, "feed.repost", subject={"uri": "at://d/app.bsky.feed.post/k"}),
        event("f", 5, "feed.repost", subject=post),
        event("f", 6, "feed.repost", operation="delete"),
        event("g", 7, "feed.repost", subject={"uri": "at://a/app.bsky.feed.post/no-time"}),
        event("b", 8, "graph.follow", subject="a"),
        event("c", 8, "graph.follow", subject="a"),
        event("c", 9, "graph.follow", operation="delete"),
    )
    assert [edge[1:] for edge in edges(found)] == [("b", "a"), ("c", "b"), ("d", "a"), ("e", "d")]
    assert f"{found.posts['posted_at'].item():%F %R}" == "2026-07-04 14:38"
    assert found.follows.collect().rows() == [("b", "a", datetime.fromtimestamp(1_790_000_008, UTC))]
    assert found.rejected["line"].to_list() == [7]


def test_mastodon_stream(read):
    def update(number, **more):
        account = {"acct": f"u{number}", "url": "https://example.org/@u"}
        status = {"id": str(number), "uri": f"s{number}", "account": account, "content": "<p>a &lt;b&gt;</p>", **more}
        return status | {"created_at": f"2024-01-0{number}T00:00:00.000Z"}

    statuses = [update(1), update(2, quote={"state": "accepted", "quoted_status": update(1)}), update(3)]
    found = read(
        *({"event": "update", "payload": json.dumps(s)} for s in statuses), {"event": "delete", "payload": "3"}
    )
    assert found.posts.select("message_id", "text").rows() == [("s1", "a <b>")]
    assert edges(found) == [("s1", "u2@example.org", "u1@example.org")]


def test_casflow_days_and_artificial_root(read):
    found = read("p\ta\t1990-03-01\t2\ta:0 a/b:365", "h\t-1\t1332000000\t3\t-1:0 -1/x:5 -1/y:9 -1/x/z:20")
    assert found.posts["author_id"].to_list() == ["a", "x"]
    assert edges(found) == [("h", "y", None), ("h", "z", "x"), ("p", "b", "a")]
    assert found.shares["shared_at"][-1] == datetime(1991, 3, 1, tzinfo=UTC)


def test_a_sequence_cut_mid_record_keeps_its_beginning(read):
    found = read("1 1.284967588e+9,2 1.284967599e+9,", "3 1.284967588e+9,4 1.284967599e+9,5 1.28")
    assert edges(found) == [("data:1", "2", None), ("data:2", "4", None)]
    assert found.rejected["line"].to_list() == [2]


def test_graphs_of_the_papers_data_sets(read, tmp_path):
    (tmp_path / "weibo_network.txt").write_text("3\t2\n1\t2\t2\t1\t3\t0\n3\t0\n")
    (tmp_path / "follower_gcc.anony.dat").write_text("7 8\n")
    found = read("3000000000 2012-09-24-15:47:16 1 0", "")
    pairs = ["".join(row[:2]) for row in found.follows.collect().rows()]
    assert sorted(pairs) == ["12", "13", "21", "78", "87"]
    assert found.posts["posted_at"].item() == datetime(2012, 9, 24, 7, 47, 16, tzinfo=UTC)


def test_aminer_coauthors_and_other_field_names(read):
    found = read(
        "#*One\n#@A,B\n#year2001\n#confX\n#citation1\n#index1\n", "#*Two\n#@C\n#year2003\n#index2\n#%1\n#!Text"
    )
    assert edges(found) == [("1", "B", None), ("1", "C", None)]
