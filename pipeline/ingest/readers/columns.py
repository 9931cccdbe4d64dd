"""Which of our tables a list of column names describes."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

from cassim.model.errors import CassimError

REQUIRED = {
    "posts": ("message_id", "author_id", "posted_at"),
    "shares": ("message_id", "user_id", "shared_at"),
    "follows": ("follower_id", "followee_id"),
}
OPTIONAL = {
    "posts": ("text", "captured", "reported_shares"),
    "shares": ("parent_id", "share_id", "text"),
    "follows": ("followed_at",),
}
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
}
SYNONYMS_IN_POSTS_FILE = {"message_id": ("id",), "author_id": ("user_id", "user")}

Tables = dict[str, dict[str, str]]  # table -> our column -> their column


@lru_cache(maxsize=4096)
def simplified(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def check_mapping(columns: Mapping[str, str]) -> None:
    ours = {name: table for table in REQUIRED for name in REQUIRED[table] + OPTIONAL[table]}
    for key in columns:
        table, _, name = key.rpartition(".")
        if name not in ours or table not in ("", *REQUIRED):
            raise CassimError(f"The columns setting names '{key}', which is not one of {', '.join(ours)}.")


def known_names(columns: Mapping[str, str]) -> set[str]:
    groups = (REQUIRED, OPTIONAL, SYNONYMS, SYNONYMS_IN_POSTS_FILE, {"mapped": tuple(columns.values())})
    return {simplified(name) for group in groups for names in group.values() for name in names}


def match_tables(names: Iterable[str], columns: Mapping[str, str], stem: str) -> Tables:
    """The tables that these columns can fill. A file that is named after a table fills that one only."""
    theirs = {simplified(name): name for name in reversed(list(names))}
    tables: Tables = {}
    for table in [stem] if stem in REQUIRED else REQUIRED:
        chosen = {}
        for name in REQUIRED[table] + OPTIONAL[table]:
            mapped = [columns[key] for key in (f"{table}.{name}", name) if key in columns]
            extra = SYNONYMS_IN_POSTS_FILE.get(name, ()) if stem == "posts" else ()
            candidates = map(simplified, (*mapped, name, *SYNONYMS.get(name, ()), *extra))
            if match := next((theirs[key] for key in candidates if key in theirs), None):
                chosen[name] = match
        if all(name in chosen for name in REQUIRED[table]):
            tables[table] = chosen
    if "posts" in tables and "shares" in tables and tables["posts"]["posted_at"] == tables["shares"]["shared_at"]:
        del tables["posts"]  # with a single time, each row is one adoption
    return tables


def explain_mismatch(name: str, names: Iterable[str], stem: str) -> str:
    table = stem if stem in REQUIRED else "shares"
    shown = ", ".join(list(filter(None, names))[:8])[:160]
    return (
        f"{name} has the columns {shown}, but a table of {table} needs {', '.join(REQUIRED[table])}: "
        "rename them or map them with the columns setting."
    )
