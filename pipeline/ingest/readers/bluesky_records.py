"""Bluesky's posts, reposts, follows and profiles as their owners' repositories hold them, however they came."""

from __future__ import annotations

import re

from msgspec import Raw, Struct, field

from cassim.pipeline.ingest.readers.json_shapes import Unread, from_iso
from cassim.pipeline.ingest.readers.parsed import CAPTURED, DERIVED, Parsed

POST, REPOST, FOLLOW = "app.bsky.feed.post", "app.bsky.feed.repost", "app.bsky.graph.follow"
URI = re.compile(r"at://([^/]+)/([^/]+)/([^/]+)$")
TID = re.compile("[2-7a-b][2-7a-z]{12}")
TID_DIGITS = bytes.maketrans(b"234567abcdefghijklmnopqrstuvwxyz", b"0123456789abcdefghijklmnopqrstuv")
LINK_FACET = re.compile(rb"facet#link")
LIVE_WITHIN = 600 * 10**6  # microseconds; uploads and slow clocks account for less


class Link(Struct, gc=False):
    """A pointer to a record, or a post's embed."""

    uri: str | None = None
    record: Link | None = None  # a quote with pictures nests its link once more
    media: Link | None = None
    images: list[Unread] | None = None
    items: list[Unread] | None = None  # a gallery's
    video: Unread | None = None
    external: Unread | None = None


class Content(Struct, gc=False):
    created_at: str | None = field(default=None, name="createdAt")
    subject: Link | str | None = None
    via: Link | None = None
    embed: Link | None = None
    facets: Raw = Raw()
    langs: list[str] | None = None
    reply: Unread | None = None
    text: str | None = None
    sdk_created_at: str | None = field(default=None, name="created_at")  # as the Python SDK saves it

    def claimed_time(self) -> int | None:
        return from_iso(self.created_at or self.sdk_created_at)


def tid_time(key: str | None) -> int | None:
    """A record's key and a commit's revision are usually TIDs: microseconds and ten bits of clock id, in base 32."""
    return int(key.encode().translate(TID_DIGITS), 32) >> 10 if key and TID.fullmatch(key) else None


def made_at(received: int, key: str, content: Content, revision: str | None = None, within: int = LIVE_WITHIN) -> int:
    """A server's time, since clients write dates that are years off, unless the server saw the record only later.

    It did if both the key and `createdAt` are older, and then the later of those two counts.
    """
    claimed, recently = content.claimed_time() or 0, received - within
    if claimed >= recently:
        return received
    keyed = tid_time(key)
    if (keyed or tid_time(revision) or received) >= recently:
        return received
    return max(keyed or 0, claimed) or received


def add_status(
    parsed: Parsed,
    line: int,
    own: tuple[str, str, str, str],
    content: Content,
    at: int | None,
    received: int | None = None,
    known: int = CAPTURED,
    count: int | None = None,
) -> None:
    """A post or repost, with its `own` URI, author, collection and key. Raises ValueError for a repost of no post."""
    uri, author, collection, key = own
    pointer = content.subject if collection == REPOST else content.embed
    while isinstance(pointer, Link) and pointer.record:
        pointer = pointer.record
    text = target = via = link = language = has_media = has_link = is_reply = None
    if isinstance(pointer, Link) and (pointer.uri in parsed.copies[DERIVED] or _add_unseen(parsed, line, pointer.uri)):
        target, passed = pointer.uri, content.via and URI.match(content.via.uri or "")
        via = passed and passed[1]
    elif collection == POST:
        embed = content.embed and (content.embed.media or content.embed)
        has_media = bool(embed and (embed.images or embed.items or embed.video))
        has_link = bool((embed and embed.external) or LINK_FACET.search(content.facets))
        text, link, is_reply = content.text, _link(author, key), content.reply is not None
        language = content.langs[0] if content.langs else None
    else:
        raise ValueError("no post to repost")
    parsed.timed_statuses.append(
        line,
        known,
        uri,
        author,
        at,
        text,
        target,
        collection == POST,
        via,
        count,
        link,
        language,
        has_media,
        has_link,
        is_reply,
        received,
    )


def _add_unseen(parsed: Parsed, line: int, uri: str | None) -> bool:
    """Record a post that is only referred to, if the URI is a post's."""
    parts = URI.match(uri or "")
    if not parts or parts[2] != POST:
        return False
    author, _, key = parts.groups()
    parsed.copies[DERIVED][uri] = None
    status = line, DERIVED, uri, author, tid_time(key), None, None, False, None, None
    parsed.timed_statuses.append(*status, _link(author, key), None, None, None, None, None)
    return True


def add_follow(parsed: Parsed, uri: str, follower: str, content: Content, at: int, received: int | None) -> None:
    if not isinstance(content.subject, str):
        raise ValueError("no followee")
    parsed.follow_records.append(follower, content.subject, at, uri, received)


def handle_of(written: str | None) -> str | None:
    return None if written == "handle.invalid" else written


def _link(author: str, key: str) -> str:
    return f"https://bsky.app/profile/{author}/post/{key}"
