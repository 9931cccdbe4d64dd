"""Simulated tweets, as full as the API gives them."""

import random
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

START = 1_600_000_000
WORDS = [f"word{number}" for number in range(5000)]
PAGE = 100

Tweet = tuple[int, int, int, str]  # id, user, time, text


def simulate() -> Iterator[tuple[Tweet, Tweet | None]]:
    """Simulated tweets without end, each with the original that it retweets, as 60% do."""
    rng = random.Random(0)
    originals: list[Tweet] = []
    for number in range(sys.maxsize):
        text = " ".join(rng.choices(WORDS, k=14)) + f" @user{number} https://t.co/{number:010}"
        tweet = (1_300_000_000_000_000_000 + number, rng.randrange(10**8, 10**8 + 10**6), START + number // 5, text)
        if originals and rng.random() < 0.6:
            yield tweet, originals[-1 - min(int(rng.paretovariate(0.4)), len(originals) - 1)]
        else:
            originals.append(tweet)
            yield tweet, None


def v1_user(user: int) -> dict:
    image = f"pbs.twimg.com/profile_images/{user}0123456789/picture_normal.jpg"
    return {
        "id": user,
        "id_str": str(user),
        "name": f"User {user}",
        "screen_name": f"user{user}",
        "description": " ".join(WORDS[user % 4000 :][:10]),
        "created_at": "Sun Jul 17 13:48:53 +0000 2011",
        "translator_type": "none",
        **dict.fromkeys(("location", "url", "utc_offset", "time_zone", "lang", "following", "notifications")),
        **dict.fromkeys(("protected", "verified", "geo_enabled", "contributors_enabled", "is_translator"), False),
        **dict.fromkeys(("default_profile", "default_profile_image", "profile_background_tile"), False),
        **{f"{name}_count": user % 5000 for name in ("followers", "friends", "listed", "favourites", "statuses")},
        **{f"profile_{part}_color": "C0DEED" for part in ("background", "link", "sidebar_border", "text")},
        **{f"profile_{part}_url": f"http://{image}" for part in ("image", "background_image", "banner")},
        **{f"profile_{part}_url_https": f"https://{image}" for part in ("image", "background_image")},
    }


def v1_tweet(tweet: Tweet, original: Tweet | None = None) -> dict:
    number, user, time, text = tweet
    link = {"url": text[-23:], "expanded_url": f"https://example.org/{number}", "indices": [120, 143]}
    mention = {"screen_name": f"user{user}", "name": f"User {user}", "id": user, "id_str": str(user), "indices": [3, 9]}
    replies = ("status_id", "status_id_str", "user_id", "user_id_str", "screen_name")
    return {
        "created_at": f"{datetime.fromtimestamp(time, UTC):%a %b %d %H:%M:%S +0000 %Y}",
        "id": number,
        "id_str": str(number),
        "text": f"RT @user{original[1]}: {original[3]}"[:140] if original else text,
        "source": '<a href="https://example.org/download/simulated" rel="nofollow">Simulated client</a>',
        **{f"in_reply_to_{name}": None for name in replies},
        "user": v1_user(user),
        **dict.fromkeys(("geo", "coordinates", "place", "contributors")),
        **({"retweeted_status": v1_tweet(original)} if original else {}),
        **{f"{name}_count": number % 50 for name in ("quote", "reply", "retweet", "favorite")},
        "entities": {"hashtags": [], "urls": [link], "user_mentions": [mention], "symbols": []},
        **dict.fromkeys(("truncated", "is_quote_status", "favorited", "retweeted", "possibly_sensitive"), False),
        "filter_level": "low",
        "lang": "en",
    }


def v2_user(user: int) -> dict:
    old = v1_user(user)
    return {
        "id": str(user),
        "username": old["screen_name"],
        **{key: old[key] for key in ("name", "description", "protected", "verified", "profile_image_url", "url")},
        "created_at": "2011-07-17T13:48:53.000Z",
        "public_metrics": {f"{name}_count": user % 5000 for name in ("followers", "following", "tweet", "listed")},
    }


def v2_tweet(tweet: Tweet, original: Tweet | None = None) -> dict:
    number, user, time, text = tweet
    link = {"start": 120, "end": 143, "url": text[-23:], "expanded_url": f"https://example.org/{number}"}
    domain = {"id": "65", "name": "Interests and Hobbies Vertical", "description": " ".join(WORDS[:10])}
    return {
        "id": str(number),
        "conversation_id": str(number),
        "author_id": str(user),
        "created_at": f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%S}.000Z",
        "text": f"RT @user{original[1]}: {original[3]}"[:140] if original else text,
        **({"referenced_tweets": [{"type": "retweeted", "id": str(original[0])}]} if original else {}),
        "edit_history_tweet_ids": [str(number)],
        "edit_controls": {"edits_remaining": 5, "is_edit_eligible": True, "editable_until": "2020-09-13T13:00:00.000Z"},
        "public_metrics": {f"{name}_count": number % 50 for name in ("retweet", "reply", "like", "quote")},
        "entities": {"urls": [link], "mentions": [{"start": 3, "end": 9, "username": f"user{user}", "id": str(user)}]},
        "context_annotations": [{"domain": domain, "entity": {"id": str(number), "name": word}} for word in WORDS[:3]],
        "source": "Simulated client",
        "lang": "en",
        "possibly_sensitive": False,
        "reply_settings": "everyone",
    }


def v1_lines() -> Iterator[dict]:
    return (v1_tweet(*pair) for pair in simulate())


def v2_lines() -> Iterator[dict]:
    tweets = simulate()
    while page := list(islice(tweets, PAGE)):
        originals = sorted({original for _, original in page if original})
        users = sorted({tweet[1] for tweet in (*(tweet for tweet, _ in page), *originals)})
        includes = {"users": list(map(v2_user, users)), "tweets": list(map(v2_tweet, originals))}
        yield {"data": [v2_tweet(*pair) for pair in page], "includes": includes}
