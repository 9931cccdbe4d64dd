"""What is private, deleted or suspended stays out. The events have the shapes of the platforms' documentation."""

import json

import pytest

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.reading import ingest

CLOSED = "deleted or suspended account"


@pytest.fixture
def read(tmp_path):
    def read(*files):
        for number, records in enumerate(files):
            (tmp_path / f"part{number}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
        return ingest(tmp_path)

    return read


def tweet(number, user, protected=False, **more):
    at, account = f"Mon Dec 02 14:{number:02}:00 +0000 2019", {"id_str": str(user), "protected": protected}
    return {"id_str": str(number), "user": account, "created_at": at, "text": "text", **more}


# Users 101 and 102 each post, and retweet the other.
TWEETS = [tweet(1, 101), tweet(2, 102)]
TWEETS += [tweet(3, 102, retweeted_status=TWEETS[0]), tweet(4, 101, retweeted_status=TWEETS[1])]


def statuses(found):
    return sorted([*found.posts["message_id"], *found.shares["share_id"]])


def v1_event(name, second):
    return {name: {"id": 101, "timestamp_ms": str(1_600_000_000_000 + 1000 * second)}}


def v2_event(name, second):
    return {"data": {name: {"user": {"id": "101"}, "event_at": f"2020-09-13T12:00:{second:02}.000Z"}}}


@pytest.mark.parametrize("event", [v1_event, v2_event])
@pytest.mark.parametrize(("verb", "reason"), [("delete", CLOSED), ("suspend", CLOSED), ("protect", "private")])
def test_an_account_is_out_until_it_is_back(read, tmp_path, event, verb, reason):
    (tmp_path / "follows.csv").write_text("follower_id,followee_id\n101,102\n102,101\n103,102\n")
    found = read(TWEETS, [event(f"user_{verb}", 2), event(f"user_un{verb}", 1)])
    assert statuses(found) == ["2"] and found.account.skipped == {reason: 3}
    assert found.follows.collect().rows() == [("103", "102", None)]
    assert (list(found.withdrawn.users), sorted(found.withdrawn.messages)) == (["101"], ["1", "3", "4"])

    found = read(TWEETS, [event(f"user_un{verb}", 3), event(f"user_{verb}", 2)])
    assert statuses(found) == ["1", "2", "3", "4"] and not found.withdrawn


def test_the_end_of_one_state_does_not_end_another(read):
    events = [v1_event("user_suspend", 1), v1_event("user_protect", 2), v1_event("user_unprotect", 3)]
    assert statuses(read(TWEETS + events)) == ["2"]


def test_drops_edits_and_events_without_effect(read):
    def event(name, number, second):
        return {"data": {name: {"tweet": {"id": str(number)}, "event_at": f"2020-09-13T12:00:0{second}Z"}}}

    edit = {"data": {"tweet_edit": {"edit_tweet_ids": ["1", "9"]}}}
    found = read(
        TWEETS, [event("withheld", 2, 0), event("drop", 2, 1), event("undrop", 2, 2), edit, event("drop", 9, 1)]
    )
    assert statuses(found) == ["2", "4"] and found.account.skipped == {"deleted": 2, "stream notice": 1}


def test_a_batch_job_is_about_tweets_or_about_users(read):
    def results(reason, *ids):
        return [
            {"id": each, "action": "delete", "created_at": "2019-10-29T17:02:47.000Z", "reason": reason} for each in ids
        ]

    assert statuses(read(TWEETS, results("deleted", "3", "4", "101") + results("scrub_geo", "1"))) == ["1", "2"]
    assert statuses(read(TWEETS, results("deactivated", "101"))) == ["2"]


def test_a_retweet_that_was_undone_is_withdrawn_unless_it_was_made_again(read):
    undone = [*TWEETS, {"delete": {"status": {"id_str": "3"}}}]
    assert read(undone).withdrawn.shares.rows() == [("1", "102", "3")]
    assert read([*undone, tweet(5, 102, retweeted_status=TWEETS[0])]).withdrawn.shares.is_empty()


def test_protection_covers_earlier_tweets_until_a_later_one_is_public(read):
    hidden = tweet(5, 101, protected=True)
    found = read([*TWEETS, hidden, tweet(6, 103, quoted_status=hidden)])
    assert statuses(found) == ["2"] and found.account.skipped == {"private": 5}
    assert statuses(read([*TWEETS, hidden, tweet(7, 101)])) == ["1", "2", "3", "4", "7"]
    with pytest.raises(CassimError, match="Every message in the data is private or deleted"):
        read([hidden])


def test_protected_tweets_of_v2_and_of_twarc_csv(read, tmp_path):
    tweets = [
        {"id": f"{n}", "author_id": f"10{n}", "created_at": "2024-03-13T14:00:00Z", "text": "t"} for n in (1, 2, 3)
    ]
    users = [{"id": f"10{n}", "username": f"User{n}", "protected": n != 2} for n in (1, 2, 3)]
    (tmp_path / "tweets.csv").write_text(
        "id,referenced_tweets.retweeted.id,author_id,created_at,text,author.protected,author.username\n"
        "4,,104,2024-03-13T14:00:00Z,t,True,User4\n5,,105,2024-03-13T14:00:00Z,t,False,User5\n"
    )
    found = read([{"data": tweets[:2], "includes": {"users": users[:2]}}, tweets[2] | {"author": users[2]}])
    assert statuses(found) == ["2", "5"] and found.account.skipped == {"private": 3}
    assert found.aliases.collect().select("alias", "user_id").rows() == [("@User2", "102"), ("@User5", "105")]


def test_a_retweet_does_not_bring_in_a_tweet_that_the_api_refused(read):
    hidden = "1767913523000000000"
    public = {"id": "1", "author_id": "101", "created_at": "2024-03-13T14:05:00Z", "text": "t"}
    retweet = public | {
        "id": "2",
        "text": "RT @ann: secret",
        "referenced_tweets": [{"type": "retweeted", "id": hidden}],
    }
    refusal = {"type": "https://api.twitter.com/2/problems/not-authorized-for-resource", "resource_type": "tweet"}
    page = {"data": [public, retweet], "includes": {"users": [{"id": "102", "username": "ann"}]}}
    assert statuses(read([page])) == ["1", hidden, "2"]
    errors = [refusal | {"resource_id": hidden}, refusal | {"resource_id": "1", "field": "non_public_metrics"}]
    assert statuses(read([page | {"errors": errors}])) == ["1"]


def test_mastodon_keeps_public_and_unlisted_posts_only(read):
    def toot(number, visibility="public", **more):
        status = {"uri": f"s{number}", "account": {"acct": f"u{number}@example.org"}, "content": "text"}
        return status | {"created_at": f"2024-01-0{number}T00:00:00Z", "visibility": visibility, **more}

    hidden_quote = toot(7, "private", quote={"quoted_status": toot(1)})
    found = read(
        [
            *(toot(1), toot(2, "unlisted"), toot(3, "direct")),
            toot(5, reblog=toot(4, "private")),
            toot(6, "private", reblog=toot(1)),
            toot(8, quote={"quoted_status": hidden_quote}),
            toot(9, account={"acct": "gone@example.org", "suspended": True}),
        ]
    )
    assert statuses(found) == ["s1", "s2"] and found.account.skipped == {"private": 6, CLOSED: 1}


def test_bluesky_accounts(read):
    def account(did, second, status=None):
        return {
            "did": did,
            "time_us": (1_790_000_000 + second) * 10**6,
            "account": {"active": not status, "status": status},
        }

    commit = {"operation": "create", "collection": "app.bsky.feed.post", "rkey": "k", "record": {"text": "text"}}
    found = read(
        [
            *({"did": did, "time_us": 1_790_000_000 * 10**6, "commit": commit} for did in "abcd"),
            *(account("a", 1, "takendown"), account("b", 1, "deactivated"), account("b", 2)),
            *(account("c", 1, "throttled"), account("d", 2, "deleted"), account("d", 1)),
            {"did": "b", "time_us": 1_790_000_000 * 10**6, "identity": {"handle": "b.example.org"}},
        ]
    )
    assert list(found.posts["author_id"]) == ["b", "c"] and found.account.skipped[CLOSED] == 2
    assert found.aliases.collect().rows() == [("@b.example.org", "handle", "b", None, None)]
