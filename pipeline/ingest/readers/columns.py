"""Which of our tables a list of column names describes."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

from cassim.model.errors import CassimError
from cassim.pipeline.tables import ATTRIBUTES

REQUIRED = {
    "posts": ("message_id", "author_id", "posted_at"),
    "shares": ("message_id", "user_id", "shared_at"),
    "follows": ("follower_id", "followee_id"),
    "users": ("user_id",),
}
EVENTS = ("posts", "shares", "follows")  # known by their columns; a table of users only by its name
OPTIONAL = {
    "posts": ("text", "captured", "reported_shares", *ATTRIBUTES, "repost_of", "quote_of"),
    "shares": ("parent_id", "share_id", "text"),
    "follows": ("followed_at",),
    "users": ("handle", "name", "followers", "seen_at"),
}
OF_STATUSES = ("original_author_id", "original_posted_at", "handle")  # beside repost_of or quote_of
ANY_TIME = ("time", "timestamp", "created_at", "datetime", "date")
SYNONYMS = {
    "message_id": ("message", "post_id", "tweet_id", "cascade_id", "cascade"),
    "author_id": ("author",),
    "user_id": ("user",),
    "parent_id": ("parent",),
    "follower_id": ("follower",),
    "followee_id": ("followee", "followed_id", "followed", "friend_id"),
    "posted_at": ANY_TIME,
    "shared_at": ANY_TIME,
    "followed_at": ANY_TIME,
    "language": ("lang",),
    "handle": ("screen_name", "username"),
    "followers": ("followers_count", "follower_count"),
    "repost_of": ("retweet_of", "reblog_of_id", "retweeted_id", "retweeted_status_id", "retweeted_tweet_id"),
    "quote_of": ("quoted_id", "quoted_status_id", "quoted_tweet_id"),
    "original_author_id": ("original_author", "original_user_id", "retweeted_user_id"),
    "original_posted_at": ("original_time", "original_created_at"),
}
OF_A_USER = (*OPTIONAL["users"], *SYNONYMS["handle"], *SYNONYMS["followers"])
# Where it is clear which table is meant.
LOOSE_SYNONYMS = {"message_id": ("id", "status_id"), "author_id": ("user_id", "user"), "users.user_id": ("id",)}
FROM_PATH = FILE_NAME, FOLDER_NAME = "@file", "@folder"  # stand for a column of message ids
POSITION = re.compile(r"#[1-9]\d*")
DATUM = re.compile(r"\d[\d:.+/ TZe-]{3,}")  # a long number or a date, which no column is named

Tables = dict[str, dict[str, str]]  # table -> our column -> their column


@lru_cache(maxsize=4096)
def simplified(name: str) -> str:
    if name in FROM_PATH or POSITION.fullmatch(name):
        return name
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def table_named(stem: str) -> str | None:
    return "users" if stem == "user_details" else stem if stem in REQUIRED else None


def check_mapping(columns: Mapping[str, str]) -> None:
    ours = dict.fromkeys([*(name for table in REQUIRED for name in REQUIRED[table] + OPTIONAL[table]), *OF_STATUSES])
    for key in columns:
        table, _, name = key.rpartition(".")
        if name not in ours or table not in ("", *REQUIRED):
            raise CassimError(f"The columns setting names '{key}', which is not one of {', '.join(ours)}.")


def known_names(columns: Mapping[str, str]) -> set[str]:
    groups = (REQUIRED, OPTIONAL, SYNONYMS, LOOSE_SYNONYMS, {"mapped": tuple(columns.values())})
    return {simplified(name) for group in groups for names in group.values() for name in names}


def are_statuses(tables: Tables) -> bool:
    return not {"repost_of", "quote_of"}.isdisjoint(tables.get("posts", ()))


def match_tables(names: Iterable[str], columns: Mapping[str, str], stem: str) -> Tables:
    """The tables that these columns can fill. A file that is named after a table fills that one only."""
    theirs = {simplified(name): name for name in reversed([*names, *FROM_PATH])}

    def match(table: str, loosely: bool, more: tuple[str, ...] = ()) -> Tables:
        chosen = {}
        for name in REQUIRED[table] + OPTIONAL[table] + more:
            keys = (f"{table}.{name}", name)
            loose = [other for key in keys for other in LOOSE_SYNONYMS.get(key, ()) if loosely]
            mapped = [columns[key] for key in keys if key in columns]
            candidates = map(simplified, (*mapped, name, *SYNONYMS.get(name, ()), *loose))
            if found := next((theirs[key] for key in candidates if key in theirs), None):
                chosen[name] = found
        return {table: chosen} if all(name in chosen for name in REQUIRED[table]) else {}

    named = table_named(stem)
    statuses = match("posts", True, OF_STATUSES) if named in (None, "posts") else {}
    # Somebody who gave a column of originals as the message's id meant a table of shares.
    if are_statuses(statuses) and statuses["posts"]["message_id"] != statuses["posts"].get("repost_of"):
        return statuses
    if named:
        return match(named, loosely=named != "shares")
    tables = {table: chosen for each in EVENTS for table, chosen in match(each, False).items()}
    if "posts" in tables and "shares" in tables and tables["posts"]["posted_at"] == tables["shares"]["shared_at"]:
        del tables["posts"]  # with a single time, each row is one adoption
    return tables


def match_one_cascade(names: list[str], columns: Mapping[str, str], stem: str) -> Tables:
    """A table of shares that lacks only the message's id, and has no other column that could hold it."""
    tables = {} if table_named(stem) else match_tables(names, {**columns, "message_id": FILE_NAME}, "shares")
    return tables if tables and set(filter(None, names)) <= set(tables["shares"].values()) else {}


def explain_mismatch(name: str, names: Iterable[str], stem: str) -> str:
    table, names = table_named(stem) or "shares", list(filter(None, names))
    shown, needs = ", ".join(names[:8])[:160], REQUIRED[table]
    if any(map(DATUM.fullmatch, names)):
        example = " ".join(f"--columns {ours}=#{place}" for place, ours in enumerate(needs, 1))
        return f"{name} has no header (it begins {shown}): add one, or map its columns by position, as in {example}."
    has_no_id = table == "shares" and match_tables(names, {"message_id": FILE_NAME}, table)
    return (
        f"{name} has the columns {shown}, but a table of {table} needs {', '.join(needs)}: "
        "rename them or map them with the columns setting"
        + (f" (message_id={FILE_NAME} takes the file's name)." if has_no_id else ".")
    )
