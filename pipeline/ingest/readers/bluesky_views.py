"""What Bluesky's API answers: posts, feeds, searches, threads and lists of records, whole or item by item."""

from __future__ import annotations

from typing import Any

from msgspec import Struct, field

from cassim.pipeline.ingest.readers.bluesky_records import (
    FOLLOW,
    POST,
    REPOST,
    URI,
    Content,
    add_follow,
    add_status,
    handle_of,
    made_at,
    tid_time,
)
from cassim.pipeline.ingest.readers.json_records import json_records
from cassim.pipeline.ingest.readers.json_shapes import AnyCount, count_in, from_iso
from cassim.pipeline.ingest.readers.parsed import CAPTURED, DELETED, EMBEDDED, STATUS, Parsed
from cassim.pipeline.ingest.readers.source import Source

LISTS = ("feed", "posts", "records")


class Author(Struct, gc=False):
    """Here and below, a field is also known as the Python SDK saves it."""

    did: str
    handle: str | None = None
    name: str | None = field(default=None, name="displayName")
    display_name: str | None = None
    followers: AnyCount = field(default=None, name="followersCount")
    followers_count: AnyCount = None


class View(Struct, gc=False):
    uri: str | None = None
    author: Author | None = None
    value: Content | None = None
    indexed: str | None = field(default=None, name="indexedAt")
    indexed_at: str | None = None
    reposts: AnyCount = field(default=None, name="repostCount")
    repost_count: AnyCount = None


class Quoted(View, gc=False):
    record: Quoted | None = None  # the embed wraps it once, and twice if it has pictures too
    embeds: list[Quoted] | None = None
    gone: bool = field(default=False, name="notFound")
    not_found: bool = False


class Post(View, gc=False):
    record: Content | None = None
    embed: Quoted | None = None


class Reason(View, gc=False):
    by: Author | None = None  # none where the reason is that the post is pinned


class Item(Post, gc=False):
    post: Post | None = None
    reason: Reason | str | None = None
    parent: Item | None = None
    replies: list[Item] | None = None
    thread: Item | None = None
    feed: list[Item] | None = None
    posts: list[Item] | None = None
    records: list[Item] | None = None


def matches(record: dict[str, Any]) -> bool:
    first = next((record[key][0] for key in LISTS if isinstance(record.get(key), list) and record[key]), record)
    for wrapper in ("thread", "post"):
        first = first.get(wrapper, first) if isinstance(first, dict) else first
    if not isinstance(first, dict) or not (own := URI.match(str(first.get("uri")))):
        return False
    is_view = own[2] == POST and isinstance(first.get("author"), dict) and isinstance(first.get("record"), dict)
    return is_view or (own[2] in (POST, REPOST, FOLLOW) and isinstance(first.get("value"), dict))


def read(source: Source, parsed: Parsed) -> None:
    for line, item in json_records(source, parsed, Item):
        _add_item(parsed, line, item)


def _add_item(parsed: Parsed, line: int, item: Item) -> None:
    post, reason = item.post or item, item.reason
    inner = item.feed or item.posts or item.records or item.replies or []
    if item.thread or item.parent:
        inner = [*inner, *filter(None, (item.thread, item.parent))]
    try:
        if isinstance(reason, Reason) and reason.by:
            _add(parsed, line, post, post.record, post.embed, EMBEDDED)
            _add_repost(parsed, line, reason, reason.by, post.uri)
        elif post.record or post.value:
            _add(parsed, line, post, post.record or post.value, post.embed, CAPTURED)
        elif post.uri:
            parsed.skipped["unavailable post"] += 1
        elif item.feed is None and item.posts is None and item.records is None and not inner:
            raise ValueError("no post")
    except ValueError:
        parsed.reject(line, "malformed post, repost or follow")
    for each in inner:
        parsed.records += 1
        _add_item(parsed, line, each)


def _add(parsed: Parsed, line: int, view: View, content: Content | None, embed: Quoted | None, known: int) -> None:
    count = count_in(view.repost_count if view.reposts is None else view.reposts)
    if embed:
        _add_quoted(parsed, line, embed)
    if known == EMBEDDED and content and parsed.is_repeat(known, view.uri, count):
        return
    own = URI.match(view.uri or "")
    if not own or not content:
        raise ValueError("no post")
    uri, (author, collection, key) = own[0], own.groups()
    if view.author:
        _add_author(parsed, view.author)
    indexed = from_iso(view.indexed or view.indexed_at)
    at = made_at(indexed, key, content) if indexed else tid_time(key) or content.claimed_time()
    if collection == FOLLOW and at:
        add_follow(parsed, uri, author, content, at, indexed)
    else:
        add_status(parsed, line, (uri, author, collection, key), content, at, indexed, known, count)


def _add_quoted(parsed: Parsed, line: int, quoted: Quoted) -> None:
    while quoted.record:
        quoted = quoted.record
    if quoted.gone or quoted.not_found:
        parsed.notices.append(STATUS, quoted.uri, DELETED, True, None)
    elif quoted.value:
        _add(parsed, line, quoted, quoted.value, quoted.embeds[0] if quoted.embeds else None, EMBEDDED)


def _add_repost(parsed: Parsed, line: int, reason: Reason, user: Author, target: str | None) -> None:
    _add_author(parsed, user)
    uri = reason.uri or f"{target}#{user.did}"  # feeds did not always name the repost
    at = from_iso(reason.indexed or reason.indexed_at)
    status = line, CAPTURED, uri, user.did, at, None, target, False, None, None
    parsed.timed_statuses.append(*status, None, None, None, None, None, at)


def _add_author(parsed: Parsed, author: Author) -> None:
    followers = count_in(author.followers_count if author.followers is None else author.followers)
    parsed.user_details.append(
        author.did, handle_of(author.handle), author.name or author.display_name or None, followers, None
    )
