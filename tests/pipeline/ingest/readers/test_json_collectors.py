"""The networks' JSON as today's collectors save it, with the names and attributes in it, on hand-worked cases."""

import json
from datetime import UTC, datetime

import pytest

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.readers.assemble import assemble
from cassim.pipeline.ingest.readers.options import ReadOptions
from cassim.pipeline.ingest.reading import ingest, read_paths
from cassim.pipeline.tables import ATTRIBUTES

NOON, CLASSIC, ISO = datetime(2024, 3, 13, 14, tzinfo=UTC), "Wed Mar 13 14:00:00 +0000 2024", "2024-03-13T14:00:00.000Z"
TWEET, MILLISECONDS = "1767913502929850983", 1_710_338_400_000  # both of that time
KEY = "3knlgsgia2222"  # a TID of that time


@pytest.fixture
def folder(tmp_path):
    def folder(*records, **files):
        for name, lines in ({"data": records} if records else files).items():
            text = lines if isinstance(lines, str) else "".join(json.dumps(line) + "\n" for line in lines)
            (tmp_path / name).write_text(text)
        return tmp_path

    return folder


def users(path):
    return assemble(read_paths([str(path)], ReadOptions())).user_details.rows()


def edges(found):
    return found.shares.select("message_id", "user_id", "parent_id").rows()


ANN = {"screen_name": "ann", "name": "Ann", "followers_count": 7}
V1 = {"id_str": "9", "created_at": CLASSIC, "full_text": "hi", "lang": "en", "in_reply_to_status_id_str": "8"}
V1 |= {"entities": {"urls": [], "media": [{}]}}
V2 = {"id": "9", "author_id": "1", "created_at": ISO, "text": "cut", "note_post": {"text": "hi"}, "lang": "en"}
V2 |= {"referenced_posts": [{"type": "replied_to", "id": "8"}], "entities": {"urls": [{"display_url": "pic.x.com/a"}]}}
V2_ANN = {"id": "1", "username": "ann", "name": "Ann", "public_metrics": {"followers_count": 7}}
SCRAPED = {"id": 9, "date": ISO, "rawContent": "hi", "lang": "en", "inReplyToTweetId": 8, "links": []}
SCRAPED |= {"user": {"id": 1, "username": "ann", "displayname": "Ann", "followersCount": 7}}
NEW_ANN = {"rest_id": "1", "id": "VXNlcjox", "core": {"screen_name": "ann", "name": "Ann"}}
NEW_ANN |= {"relationship_counts": {"followers": 7}}


def graphql(user=NEW_ANN, **more):
    return {"rest_id": "9", "core": {"user_results": {"result": user}}, "legacy": V1, **more}


@pytest.mark.parametrize(
    ("record", "seen_at"),
    [
        (V1 | {"user": ANN | {"id_str": "1"}}, None),
        (V1 | {"user": ANN | {"id_str": "1"}, "timestamp_ms": str(MILLISECONDS)}, NOON),
        ({"data": [V2], "includes": {"users": [V2_ANN]}}, None),
        (V2 | {"author": V2_ANN, "__twarc": {"retrieved_at": "2024-03-13T15:00:00+01:00"}}, NOON),
        (SCRAPED | {"media": [{"fullUrl": "u"}]}, None),
        (SCRAPED | {"media": {"photos": [{"url": "u"}], "videos": []}}, None),
        ({"timestamp_collected": MILLISECONDS, "data": graphql()}, NOON),
        (graphql({"rest_id": "1", "legacy": ANN}, __import_meta={"timestamp_collected": MILLISECONDS}), NOON),
        ({"data": graphql(legacy=None) | V1}, None),
        ({"data": {"id": "9", "legacy": V1, "user": ANN | {"id_str": "1"}, "type": "adaptive"}}, None),
    ],
)
def test_names_and_attributes_of_tweets(folder, record, seen_at):
    path = folder(record)
    text, link, *attributes = ingest(path).posts.select("text", *ATTRIBUTES).row(0)
    assert (text, *attributes) == ("hi", "en", True, False, True)
    assert link in ("https://x.com/ann/status/9", "https://x.com/i/status/9")
    assert users(path) == [("1", "ann", "Ann", 7, seen_at)]


def test_what_a_tweet_does_not_say_is_null(folder):
    cut = V1 | {"user": {"id_str": "1", "followers_count": -1}, "truncated": True}
    bare = {"id": "8", "author_id": "2", "created_at": ISO, "text": "see https://t.co/a"}
    path = folder(v1=[cut], v2=[bare])
    assert ingest(path).posts.select("has_media", "has_link").rows() == [(None, None)] * 2
    assert users(path) == []


def test_the_highest_count_of_an_originals_copies_is_kept(folder):
    def retweet(number, count):
        original = V1 | {"user": {"id_str": "1"}, "retweet_count": count}
        return {
            "id_str": f"2{number}",
            "created_at": CLASSIC,
            "user": {"id_str": f"u{number}"},
            "retweeted_status": original,
        }

    assert ingest(folder(*map(retweet, range(4), (1, 5, 3, None)))).posts["reported_shares"].to_list() == [5]


@pytest.mark.parametrize(
    "records",
    [
        [{"id": "9x", "user": {"id": "1"}, "createdAt": ISO, "text": "hi", "renote": None}],  # Misskey
        [{"id": 9, "user": {"id": 1}, "created_at": ISO, "body": "hi"}],  # GitHub
        [{"id": 9, "user": {"id": 1}, "created_at": CLASSIC.replace("+00", "+08"), "text": "hi"}],  # Weibo
        [V1 | {"user": {"id_str": "1"}}, V1 | {"user": {"id_str": "2"}, "retweeted_tweet": {"id_str": "9"}}],
        [{"id": "9", "author_id": "1", "created_at": ISO, "text": "hi", "source_post": "8"}],
        [{"id": "9", "account": "ann", "created_at": ISO, "content": "hi"}],
        [{"event": "click", "payload": {"id": 9}}],
    ],
)
def test_no_reader_claims_a_look_alike(folder, records):
    try:
        formats = ingest(folder(*records) / "data").collection.formats
    except CassimError as error:
        assert "columns" in str(error)
    else:
        assert formats == ["plain"]


def test_a_look_alike_among_tweets_is_rejected(folder):
    path = folder(V1 | {"user": {"id_str": "1"}}, SCRAPED | {"id": 10, "id_str": "10"})
    assert ingest(path).rejected.rows() == [("data", 2, "not a tweet")]


def test_lines_of_the_objects_in_a_pretty_array(folder):
    tweets = [{"id_str": "1", "user": {"id_str": "1"}, "created_at": at} for at in (CLASSIC, CLASSIC, "soon")]
    assert ingest(folder(data=json.dumps(tweets, indent=1))).rejected["line"].to_list() == [2 + 2 * 7]


def test_graphql_keeps_private_tweets_out_and_counts_unavailable_ones(folder):
    note = {"note_tweet_results": {"result": {"text": "all of it"}}}
    hidden = NEW_ANN | {"rest_id": "2", "privacy": {"protected": True}}
    items = [
        graphql(note_tweet=note),
        graphql(hidden, rest_id="10"),
        graphql(rest_id="11", trusted_friends_info_result={}),
        graphql(rest_id="12", legacy=V1 | {"retweeted_status_result": {}}),
        graphql(rest_id="13", edit_control={"edit_control_initial": {"edit_tweet_ids": ["9", "13"]}}),
    ]
    found = ingest(folder(*({"data": item} for item in items)))
    assert found.posts.select("message_id", "text").rows() == [("9", "all of it")]
    assert found.account.skipped == {"private": 2, "retweet of an unavailable tweet": 1, "repeated or edited copy": 1}


def test_an_academictwitter_folder(folder):
    def tweet(id_, author, text="hi", **shared):
        references = [{"type": kind, "id": of} for kind, of in shared.items()] or {}
        return {"id": id_, "author_id": author, "created_at": ISO, "text": text, "referenced_tweets": references}

    data = [tweet("20", "b", retweeted="11"), tweet("21", "b", replied_to="12"), tweet("22", "b", retweeted="13")]
    data += [tweet("23", "b", "RT @Ann: gone", retweeted=TWEET), tweet("24", "b", retweeted="14")]
    included = [tweet("10", "a"), tweet("11", "c", quoted="10"), tweet("12", "c"), tweet("13", "p"), tweet("14", "c")]
    people = [{"id": "a", "username": "ann"}, {"id": "p", "username": "pat", "protected": True}]
    refusal = {"type": "https://api.twitter.com/2/problems/not-authorized-for-resource", "resource_type": "tweet"}
    found = ingest(
        folder(
            data_1=[data],
            data_2="{}",
            users_1=[{"users": people, "tweets": included}],
            errors_1=[[refusal | {"resource_id": "14"}]],
            query="#plums\n2024-03-01T00:00:00Z\n2024-04-01T00:00:00Z\n",
        )
    )
    assert sorted(found.posts["message_id"]) == ["10", TWEET, "21"]
    assert edges(found) == [("10", "b", "c"), ("10", "c", "a"), (TWEET, "b", "a")]
    assert found.account.skipped == {"included tweet that nothing shares": 1, "private": 4}


def commit(did, second, kind, operation="create", key="k", **record):
    change = {"operation": operation, "collection": f"app.bsky.{kind}", "rkey": key, "record": record}
    return {"did": did, "time_us": (MILLISECONDS + 1000 * second) * 1000, "commit": change}


@pytest.mark.parametrize(
    ("key", "created", "day"),
    [(KEY, ISO, 13), (KEY, "2009-01-01T00:00:00Z", 13), (KEY, "2024-03-20T14:00:00Z", 20), ("k", ISO, 20)],
)
def test_the_servers_time_gives_way_only_if_key_and_date_are_both_older(folder, key, created, day):
    found = ingest(folder(commit("a", 7 * 86_400, "feed.post", key=key, text="hi", createdAt=created)))
    assert found.posts["posted_at"].item() == NOON.replace(day=day)


@pytest.mark.parametrize("again", [2, 3])
def test_a_record_that_is_deleted_and_made_again(folder, again):
    made = [commit("a", 1, "feed.post", text="regret"), commit("b", 1, "graph.follow", subject="a")]
    deleted = [commit("a", 2, "feed.post", "delete"), commit("b", 2, "graph.follow", "delete")]
    remade = [commit("a", again, "feed.post", text="better"), commit("b", again, "graph.follow", subject="c")]
    other = [commit("z", 0, "feed.post", text="other")]
    found = ingest(folder(a=deleted + remade, b=made + other))
    assert found.posts["text"].to_list() == ["other", "better"] and not found.withdrawn
    assert found.follows.collect()["followee_id"].to_list() == ["c"]
    found = ingest(folder(a=deleted + remade, b=[*made, *other, commit("a", 4, "feed.post", "delete")]))
    assert found.posts["text"].to_list() == ["other"]


def test_other_objects_among_events_are_rejected_and_an_empty_page_is_passed_over(folder):
    events = [commit("a", 0, "feed.post", text="hi"), {"$type": "error", "error": "ConsumerTooSlow"}, {"id": 1}]
    found = ingest(folder(events=events, last=[{"feed": [], "cursor": "c"}]))
    assert found.rejected.rows() == [("events", 3, "not an event")]
    assert found.account.ignored_files == ["last"]


def test_accounts_in_jetstream_v2_and_tap(folder):
    kind = "network.bsky.jetstream.subscribeEvents#account"
    content = {"langs": ["pt"], "reply": {}, "embed": {"external": {"uri": "https://example.org"}}}
    path = folder(
        posts=[
            *(commit(did, 0, "feed.post", **content) for did in "abc"),
            commit("c", 0, "actor.profile", displayName="Cy"),
        ],
        v2=[{"payload": {"$type": kind, "did": "a", "time": ISO, "account": {"active": False, "status": "deleted"}}}],
        tap=[
            {"type": "identity", "identity": {"did": "b", "is_active": False, "status": "takendown"}},
            {"type": "identity", "identity": {"did": "c", "handle": "c.example", "is_active": True}},
        ],
    )
    assert ingest(path).posts.select(*ATTRIBUTES).rows() == [
        ("https://bsky.app/profile/c/post/k", "pt", False, True, True)
    ]
    assert users(path) == [("c", None, "Cy", None, NOON), ("c", "c.example", None, None, None)]


@pytest.mark.parametrize("sdk", [False, True])
@pytest.mark.parametrize("whole", ["search", "thread", "items"])
def test_bluesky_views(folder, whole, sdk):
    def view(did, field="record", **content):
        author = {"did": did, "handle": f"{did}.example", "displayName": did.upper()}
        return {"uri": f"at://{did}/app.bsky.feed.post/k", "author": author, field: content, "indexedAt": ISO}

    def quote(did, quoted):
        return view(did, embed={"record": {"uri": quoted["uri"]}}) | {"embed": {"record": quoted}}

    original = view("a", "value", text="hi", embed={"images": [{}]}) | {"repostCount": 4.0 if sdk else 4}
    first, second = quote("b", original), quote("c", {"uri": f"at://x/app.bsky.feed.post/{KEY}", "notFound": True})
    shapes = {
        "search": {"posts": [first, second]},
        "thread": {"thread": {"post": first, "replies": [{"post": second}]}},
        "items": [first, second],
    }
    text = json.dumps(shapes[whole])
    for camel, snake in {"dAt": "d_at", "yName": "y_name", "tCount": "t_count", "tFound": "t_found"}.items():
        text = text.replace(camel, snake) if sdk else text
    found = ingest(path := folder(data=text))
    assert found.posts.select("text", "has_media", "reported_shares", "captured").rows() == [("hi", True, 4, False)]
    assert edges(found) == [(original["uri"], "b", "a")] and found.account.skipped == {"deleted": 2}
    assert ("a", "a.example", "A", None, None) in users(path)


def toot(number, acct="ann", host="one.example", **more):
    account = {"acct": acct, "url": f"https://{host}/@{acct.partition('@')[0]}"}
    own = {"id": str(number), "uri": f"https://{host}/s/{number}", "created_at": ISO}
    return own | {"account": account, "content": "<p>hi</p>", **more}


def test_mastodon_warnings_names_and_attributes(folder):
    tag = '<a href="https://one.example/tags/x" class="mention hashtag">#<span>x</span></a>'
    first = toot(
        1, spoiler_text="Food", content=f"<p>{tag}</p>", media_attachments=[{}], language="de", url="https://u"
    )
    first["account"] |= {"display_name": "Ann", "followers_count": 7}
    waiting = '<p class="quote-inline">RE: <a href="https://u">u</a></p><p>hm</p>'
    second = toot(2, content=waiting, quote={"state": "pending", "quoted_status": None}, in_reply_to_id="1")
    path = folder(first, second, toot(3, content='<a href="https://example.org" rel="nofollow">it</a>'))
    assert ingest(path).posts.select("text", *ATTRIBUTES).rows() == [
        ("Food #x", "https://u", "de", True, False, False),
        ("hm", "https://one.example/s/2", None, False, False, True),
        ("it", "https://one.example/s/3", None, False, True, False),
    ]
    assert users(path)[0] == ("ann@one.example", "ann@one.example", "Ann", 7, None)


def test_mastodon_event_stream_with_a_nested_quote_and_a_delete(folder):
    inner = toot(2, "bob", quote={"state": "accepted", "quoted_status_id": "1"})
    statuses = [toot(3, "cy", quote={"quoted_status": inner}), toot(1), toot(4), toot(5, visibility="private")]
    events = "".join(f"event: update\r\ndata: {json.dumps(status)}\r\n\r\n" for status in statuses)
    found = ingest(folder(data=f':)\n{events}event: delete\ndata: 4\n\nevent: update\ndata: {{"id'))
    assert [edge[1:] for edge in edges(found)] == [
        ("bob@one.example", "ann@one.example"),
        ("cy@one.example", "bob@one.example"),
    ]
    assert found.account.skipped == {"deleted": 1, "private": 1, "broken or cut-off JSON": 1}


def test_a_mastodon_server_with_two_domains(folder):
    path = folder(home=[toot(1, host="social.example.com")], away=[toot(2, "ann@example.com", "social.example.com")])
    assert ingest(path).posts["author_id"].to_list() == ["ann@example.com"] * 2
