"""Simulated posts in each network's JSON, and the plain loop over `json.loads` that extracts the same from each."""

import json
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from benchmarks.tweets import PAGE, WORDS, Tweet, simulate, v1_lines, v1_tweet, v1_user, v2_lines, v2_tweet

LIKES = 2  # for each post or repost in Bluesky's stream
CID = "bafyrei" + "a" * 52
TAG = re.compile("<[^<>]*>")


def iso(time: int) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%S}.000Z"


def v1_fields(tweet: dict) -> Iterator[tuple]:
    original, user = tweet.get("retweeted_status") or tweet.get("quoted_status"), tweet["user"]
    text = tweet.get("extended_tweet", {}).get("full_text") or tweet.get("full_text") or tweet["text"]
    yield tweet["id_str"], user["id_str"], tweet["created_at"], text, original and original["id_str"], *v1_rest(tweet)
    yield user["id_str"], user["screen_name"], user["name"], user["followers_count"]
    if original:
        yield from v1_fields(original)


def v1_rest(tweet: dict) -> tuple:
    entities, reply = tweet["entities"], tweet["in_reply_to_status_id_str"]
    return tweet["retweet_count"], tweet["lang"], "media" in entities, bool(entities["urls"]), bool(reply)


def v2_fields(record: dict | list) -> Iterator[tuple]:
    page = record if isinstance(record, dict) else {"data": record, "includes": {"tweets": [], "users": []}}
    for tweet in (*page["data"], *page["includes"]["tweets"]):
        target = next((other["id"] for other in tweet.get("referenced_tweets", ())), None)
        rest = (
            tweet["public_metrics"]["retweet_count"],
            tweet["lang"],
            "attachments" in tweet,
            "urls" in tweet["entities"],
        )
        yield tweet["id"], tweet["author_id"], tweet["created_at"], tweet["text"], target, *rest
    for user in page["includes"]["users"]:
        yield user["id"], user["username"], user["name"], user["public_metrics"]["followers_count"]


def academictwitter_lines() -> Iterator[list]:
    tweets = simulate()
    while page := list(islice(tweets, 5 * PAGE)):
        yield [{"referenced_tweets": {}, "geo": {}} | v2_tweet(*pair) for pair in page]


def scraped(tweet: Tweet, original: Tweet | None = None) -> dict:
    (number, user, time, text), old = tweet, v1_user(tweet[1])
    person = {"id": user, "id_str": str(user), "username": old["screen_name"], "displayname": old["name"]}
    profile = {
        **person,
        "url": f"https://x.com/user{user}",
        "rawDescription": old["description"],
        "created": "2011-07-17 13:48:53+00:00",
        **{
            f"{name}Count": user % 5000
            for name in ("followers", "friends", "statuses", "favourites", "listed", "media")
        },
        **dict.fromkeys(("profileImageUrl", "profileBannerUrl"), old["profile_image_url"]),
        **dict.fromkeys(("location", "protected", "verified", "blue", "blueType")),
        "_type": "snscrape.modules.twitter.User",
    }
    return {
        **dict.fromkeys(("id", "conversationId"), number),
        **dict.fromkeys(("id_str", "conversationIdStr"), str(number)),
        "url": f"https://x.com/user{user}/status/{number}",
        "date": str(datetime.fromtimestamp(time, UTC)),
        "user": profile,
        "lang": "en",
        "rawContent": text,
        **{f"{name}Count": number % 50 for name in ("reply", "retweet", "like", "quote", "bookmarked", "view")},
        **{name: [] for name in ("hashtags", "cashtags")},
        "mentionedUsers": [person | {"_type": "snscrape.modules.twitter.UserRef"}],
        "links": [{"url": f"https://example.org/{number}", "text": "example.org", "tcourl": text[-23:]}],
        "media": {"photos": [], "videos": [], "animated": []},
        "retweetedTweet": original and scraped(original),
        **dict.fromkeys(("quotedTweet", "place", "coordinates", "inReplyToTweetId", "inReplyToUser", "card")),
        **dict.fromkeys(("source", "sourceUrl", "sourceLabel"), "Simulated client"),
        "_type": "snscrape.modules.twitter.Tweet",
    }


def scraped_fields(tweet: dict) -> Iterator[tuple]:
    original, user = tweet["retweetedTweet"] or tweet["quotedTweet"], tweet["user"]
    rest = (
        tweet["retweetCount"],
        tweet["lang"],
        any(tweet["media"].values()),
        bool(tweet["links"]),
        tweet["inReplyToTweetId"],
    )
    yield tweet["id_str"], user["id_str"], tweet["date"], tweet["rawContent"], original and original["id_str"], *rest
    yield user["id_str"], user["username"], user["displayname"], user["followersCount"]
    if original:
        yield from scraped_fields(original)


def graphql(tweet: Tweet, original: Tweet | None = None) -> dict:
    legacy = v1_tweet(tweet)
    user, legacy["full_text"] = legacy.pop("user"), legacy.pop("text")
    if original:
        legacy["retweeted_status_result"] = {"result": graphql(original)}
    return {
        "__typename": "Tweet",
        "rest_id": legacy["id_str"],
        "core": {"user_results": {"result": {"__typename": "User", "rest_id": user["id_str"], "legacy": user}}},
        "edit_control": {"edit_tweet_ids": [legacy["id_str"]], "is_edit_eligible": True, "edits_remaining": "5"},
        "views": {"count": "100", "state": "EnabledWithCount"},
        "legacy": legacy,
    }


def zeeschuimer_lines() -> Iterator[dict]:
    item = {"nav_index": "1", "timestamp_collected": 1_700_000_000_000, "source_platform": "twitter.com"}
    return (item | {"data": graphql(*pair)} for pair in simulate())


def graphql_fields(item: dict) -> Iterator[tuple]:
    outer = item.get("data") or item["result"]
    tweet, user = outer["legacy"], outer["core"]["user_results"]["result"]["legacy"]
    original = tweet.get("retweeted_status_result") or outer.get("quoted_status_result")
    target = original and original["result"]["rest_id"]
    yield tweet["id_str"], user["id_str"], tweet["created_at"], tweet["full_text"], target, *v1_rest(tweet)
    yield user["id_str"], user["screen_name"], user["name"], user["followers_count"]
    if original:
        yield from graphql_fields(original)


def at_uri(post: Tweet, kind: str = "post") -> str:
    number = (post[2] * 10**6 << 10) + post[0] % 1024
    key = "".join("234567abcdefghijklmnopqrstuvwxyz"[number >> shift & 31] for shift in range(60, -1, -5))
    return f"at://did:plc:{post[1]:024}/app.bsky.feed.{kind}/{key}"


def bluesky_record(post: Tweet, kind: str = "post", subject: Tweet | None = None) -> dict:
    record = {"$type": f"app.bsky.feed.{kind}", "createdAt": iso(post[2])}
    if subject:
        return record | {"subject": {"cid": CID, "uri": at_uri(subject)}}
    link = {"features": [{"$type": "app.bsky.richtext.facet#link", "uri": post[3][-23:]}], "index": {"byteStart": 9}}
    return record | {"facets": [link], "langs": ["en"], "text": post[3]}


def commits() -> Iterator[tuple[str, int, dict]]:
    for post, original in simulate():
        for kind, subject in (("repost" if original else "post", original), *[("like", post)] * LIKES):
            did, collection, key = at_uri(post, kind).split("/")[2:]
            place = {"rev": key, "operation": "create", "collection": collection, "rkey": key}
            yield did, post[2], place | {"record": bluesky_record(post, kind, subject), "cid": CID}


def jetstream_lines() -> Iterator[dict]:
    return ({"did": did, "time_us": at * 10**6, "kind": "commit", "commit": each} for did, at, each in commits())


def jetstream_v2_lines() -> Iterator[dict]:
    kind = {"$type": "network.bsky.jetstream.subscribeEvents#commit", "seq": 1}
    return (
        {"$type": "message", "payload": kind | {"did": did, "time": iso(at), **each}} for did, at, each in commits()
    )


def tap_lines() -> Iterator[dict]:
    for did, _, each in commits():
        yield {"id": 1, "type": "record", "record": {"live": True, "did": did, "action": each.pop("operation"), **each}}


def commit_fields(event: dict) -> Iterator[tuple]:
    commit = event.get("commit") or event.get("payload") or event["record"]
    if commit["collection"] in ("app.bsky.feed.post", "app.bsky.feed.repost"):
        did, at = event.get("did") or commit["did"], event.get("time_us") or commit.get("time") or commit["rev"]
        yield f"at://{did}/{commit['collection']}/{commit['rkey']}", did, at, *record_fields(commit["record"])


def record_fields(record: dict) -> tuple:
    target, embed = record.get("subject", {}).get("uri"), record.get("embed", {})
    has_link = any("uri" in feature for facet in record.get("facets", ()) for feature in facet["features"])
    return record.get("text"), target, record.get("langs", [None])[0], "images" in embed, has_link, "reply" in record


def bluesky_author(user: int) -> dict:
    did = f"did:plc:{user:024}"
    names = {"did": did, "handle": f"user{user}.example.org", "displayName": f"User {user}"}
    viewer = {"muted": False, "blockedBy": False}
    return names | {
        "avatar": f"https://example.org/{did}/{CID}@jpeg",
        "viewer": viewer,
        "labels": [],
        "createdAt": iso(0),
    }


def feed_item(own: Tweet, original: Tweet | None) -> dict:
    post = original or own
    view = {"uri": at_uri(post), "cid": CID, "author": bluesky_author(post[1]), "record": bluesky_record(post)}
    view |= {f"{name}Count": post[0] % 50 for name in ("bookmark", "reply", "repost", "like", "quote")}
    view |= {"indexedAt": iso(post[2]), "viewer": {"threadMuted": False, "embeddingDisabled": False}, "labels": []}
    reason = {"$type": "app.bsky.feed.defs#reasonRepost", "by": bluesky_author(own[1]), "indexedAt": iso(own[2])}
    return {"post": view, **({"reason": reason | {"uri": at_uri(own, "repost"), "cid": CID}} if original else {})}


def feed_lines() -> Iterator[dict]:
    posts = simulate()
    while page := list(islice(posts, PAGE)):
        yield {"feed": [feed_item(*pair) for pair in page], "cursor": "next"}


def feed_fields(page: dict) -> Iterator[tuple]:
    for item in page["feed"]:
        post, reason = item["post"], item.get("reason")
        yield post["uri"], post["author"]["did"], post["indexedAt"], post["repostCount"], *record_fields(post["record"])
        if reason:
            yield reason["uri"], reason["by"]["did"], reason["indexedAt"], post["uri"]
        for user in (post["author"], *([reason["by"]] if reason else [])):
            yield user["did"], user["handle"], user["displayName"]


def toot(post: Tweet, original: Tweet | None = None) -> dict:
    number, user, time, text = post
    home, picture = (
        f"https://example.org/@user{user}",
        f"https://example.org/system/accounts/{user}/original/picture.jpg",
    )
    account = {
        **{
            "id": str(user),
            "username": f"user{user}",
            "acct": f"user{user}@example.org",
            "display_name": f"User {user}",
        },
        **dict.fromkeys(("locked", "bot", "discoverable", "indexable", "group", "hide_collections"), False),
        **{"created_at": iso(0), "note": f"<p>{' '.join(WORDS[:20])}</p>", "url": home, "uri": home},
        **dict.fromkeys(("avatar", "avatar_static", "header", "header_static"), picture),
        **{f"{name}_count": user % 5000 for name in ("followers", "following", "statuses")},
        "emojis": [],
        "fields": [{"name": word, "value": word, "verified_at": None} for word in WORDS[:2]],
    }
    return {
        **{"id": str(number), "created_at": iso(time), "in_reply_to_id": None, "in_reply_to_account_id": None},
        **{"sensitive": False, "spoiler_text": "", "visibility": "public", "language": "en"},
        **dict.fromkeys(("uri", "url"), f"{home}/{number}"),
        **{f"{name}_count": number % 50 for name in ("replies", "reblogs", "favourites", "quotes")},
        "content": "" if original else f'<p>{text} <a href="https://example.org" rel="nofollow">example.org</a></p>',
        "reblog": original and toot(original),
        "account": account,
        **{name: [] for name in ("media_attachments", "mentions", "tags", "emojis")},
        **dict.fromkeys(("quote", "card", "poll", "edited_at")),
    }


def toot_fields(status: dict) -> Iterator[tuple]:
    original, user, html = status["reblog"], status["account"], status["content"]
    rest = status["reblogs_count"], status["url"], status["language"], bool(status["media_attachments"]), "<a " in html
    yield status["uri"], user["acct"], status["created_at"], TAG.sub("", html), original and original["uri"], *rest
    yield user["acct"], user["id"], user["display_name"], user["followers_count"]
    if original:
        yield from toot_fields(original)


class Case(NamedTuple):
    records: Callable[[], Iterator[dict] | Iterator[list]]
    fields: Callable[..., Iterator[tuple]]
    prefix: str = ""  # of each line

    def lines(self) -> Iterator[str]:
        return (f"{self.prefix}{json.dumps(record, separators=(',', ':'))}\n" for record in self.records())


def toots() -> Iterator[dict]:
    return (toot(*pair) for pair in simulate())


CASES = {
    "v1.1": Case(v1_lines, v1_fields),
    "v2": Case(v2_lines, v2_fields),
    "academictwitteR": Case(academictwitter_lines, v2_fields),
    "twscrape": Case(lambda: (scraped(*pair) for pair in simulate()), scraped_fields),
    "zeeschuimer": Case(zeeschuimer_lines, graphql_fields),
    "jetstream": Case(jetstream_lines, commit_fields),
    "jetstream-v2": Case(jetstream_v2_lines, commit_fields),
    "tap": Case(tap_lines, commit_fields),
    "bluesky-feed": Case(feed_lines, feed_fields),
    "mastodon": Case(toots, toot_fields),
    "mastodon-stream": Case(toots, toot_fields, "data: "),
}
