"""Bluesky's Jetstream. Times are the server's, because clients write dates that are years off."""

from __future__ import annotations

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from cassim.pipeline.ingest.privacy.aliases import HANDLE
from cassim.pipeline.ingest.readers.json_records import json_records
from cassim.pipeline.ingest.readers.parsed import ACCOUNT, CAPTURED, DELETED, DERIVED, STATUS, Parsed
from cassim.pipeline.ingest.readers.source import Source
from cassim.pipeline.ingest.readers.times import microseconds

POST, REPOST, FOLLOW = "app.bsky.feed.post", "app.bsky.feed.repost", "app.bsky.graph.follow"
HOST_TROUBLE = ("desynchronized", "throttled")  # why an account may be inactive without having gone
URI = re.compile(r"at://([^/]+)/([^/]+)/([^/]+)$")
TID = re.compile("[2-7a-b][2-7a-z]{12}")
TID_DIGITS = str.maketrans("234567abcdefghijklmnopqrstuvwxyz", "0123456789abcdefghijklmnopqrstuv")


class Link(Struct, gc=False):
    uri: str | None = None
    record: Link | None = None  # a quote with pictures nests its link once more


class Content(Struct, gc=False):
    text: str | None = None
    subject: Link | str | None = None
    via: Link | None = None
    embed: Link | None = None


class Commit(Struct, gc=False):
    operation: str
    collection: str
    rkey: str
    record: Raw = Raw(b"{}")  # other applications give their records any shape


class Account(Struct, gc=False):
    active: bool
    status: str | None = None


class Identity(Struct, gc=False):
    handle: str | None = None


class Event(Struct, gc=False):
    did: str
    time_us: int
    commit: Commit | None = None
    account: Account | None = None
    identity: Identity | None = None


def matches(record: dict[str, Any]) -> bool:
    return "did" in record and "time_us" in record


def read(source: Source, parsed: Parsed) -> None:
    decode = msgspec.json.Decoder(Content).decode
    for line, event in json_records(source, parsed, Event):
        commit, account = event.commit, event.account
        if account and account.status not in HOST_TROUBLE:
            parsed.notices.append(ACCOUNT, event.did, DELETED, not account.active, microseconds(event.time_us / 1e6))
            continue
        if event.identity and event.identity.handle not in (None, "handle.invalid"):
            parsed.user_aliases.append(event.did, HANDLE, event.identity.handle)
        if not commit or commit.collection not in (POST, REPOST, FOLLOW) or commit.operation == "update":
            parsed.skipped["like or other event"] += 1
            continue
        uri = f"at://{event.did}/{commit.collection}/{commit.rkey}"
        if commit.operation == "delete":
            parsed.notices.append(STATUS, uri, DELETED, True, None)
            continue
        try:
            _add(parsed, line, event, uri, commit.collection, decode(commit.record))
        except ValueError:
            parsed.reject(line, "malformed post, repost or follow")


def _add(parsed: Parsed, line: int, event: Event, uri: str, collection: str, content: Content) -> None:
    at = microseconds(event.time_us / 1e6)
    if collection == FOLLOW:
        if not isinstance(content.subject, str):
            raise ValueError("no followee")
        parsed.edges.append(event.did, content.subject, at, uri)
        return
    link = content.subject if collection == REPOST else content.embed
    while isinstance(link, Link) and link.record:
        link = link.record
    shared = _parts(link)
    if shared and shared[2] == POST:
        via = _parts(content.via)
        parsed.statuses.append(
            line, CAPTURED, uri, event.did, str(at), None, shared[0], collection == POST, via and via[1], None
        )
        parsed.statuses.append(line, DERIVED, shared[0], shared[1], _tid_time(shared[3]), None, None, False, None, None)
    elif collection == POST:
        parsed.statuses.append(line, CAPTURED, uri, event.did, str(at), content.text, None, False, None, None)
    else:
        raise ValueError("no post to repost")


def _parts(link: Link | str | None) -> re.Match[str] | None:
    """A link's author, collection and record key."""
    return URI.match(link.uri or "") if isinstance(link, Link) else None


def _tid_time(key: str) -> str | None:
    """A record key is usually a TID: microseconds and ten bits of clock id, in base 32."""
    return str(int(key.translate(TID_DIGITS), 32) >> 10) if TID.fullmatch(key) else None
