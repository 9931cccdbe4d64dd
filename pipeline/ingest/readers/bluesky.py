"""Bluesky's streams of events: Jetstream in both its versions, and Tap."""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from cassim.pipeline.ingest.readers.bluesky_records import (
    FOLLOW,
    LIVE_WITHIN,
    POST,
    REPOST,
    Content,
    add_follow,
    add_status,
    handle_of,
    made_at,
    tid_time,
)
from cassim.pipeline.ingest.readers.json_records import records_with_json
from cassim.pipeline.ingest.readers.json_shapes import LATEST, from_iso
from cassim.pipeline.ingest.readers.parsed import ACCOUNT, DELETED, STATUS, Parsed
from cassim.pipeline.ingest.readers.source import Source

PROFILE = "app.bsky.actor.profile"
WANTED = frozenset((POST, REPOST, FOLLOW, PROFILE))
HOST_TROUBLE = ("desynchronized", "throttled")  # why an account may be inactive without having gone
OTHER = "like or other event"


class Profile(Struct, gc=False, rename="camel"):
    display_name: str | None = None


class Account(Struct, gc=False):
    """Also an identity, which Tap puts in one object with it."""

    did: str | None = None
    handle: str | None = None
    active: bool | None = None
    is_active: bool | None = None
    is_active_in_camel: bool | None = field(default=None, name="isActive")
    status: str | None = None


class Commit(Struct, gc=False):
    """Jetstream v2 and Tap have here what the first Jetstream has beside it."""

    rev: str | None = None
    operation: str | None = None
    collection: str | None = None
    rkey: str | None = None
    record: Raw = Raw(b"{}")  # other applications give their records any shape
    did: str | None = None
    time: str | None = None
    account: Account | None = None
    identity: Account | None = None
    action: str | None = None
    live: bool = True


class Event(Struct, gc=False):
    did: str | None = None
    time_us: int | None = None
    commit: Commit | None = None
    account: Account | None = None
    identity: Account | None = None
    payload: Commit | None = None  # Jetstream v2's
    record: Commit | None = None  # Tap's
    user: Account | None = None  # early Tap's name for an identity
    type: Any = None  # this and the next mark an event of Tap or Jetstream v2 that is about no record
    frame: Any = field(default=None, name="$type")


decode_content, decode_profile = msgspec.json.Decoder(Content).decode, msgspec.json.Decoder(Profile).decode


def matches(record: dict[str, Any]) -> bool:
    inner = record.get(record["type"]) if record.get("type") in ("record", "identity", "user") else None
    return (
        {"did", "time_us"} <= record.keys()
        or _is_v2(record.get("payload"))
        or (isinstance(inner, dict) and "did" in inner)
    )


def read(source: Source, parsed: Parsed) -> None:
    others = 0
    deleted: dict[str, int] = {}
    for line, event, _ in records_with_json(source, parsed, Event):
        commit = event.commit or event.payload or event.record
        if commit and commit.collection and commit.collection not in WANTED:
            others += 1
            continue
        did, received = event.did, event.time_us
        if commit and not did:
            did, received = commit.did, from_iso(commit.time) or tid_time(commit.rev)
        try:
            if received and not 0 < received < LATEST:
                raise ValueError("not a time")
            if commit and commit.collection:
                _add_commit(parsed, line, did, received, commit, deleted)
            elif not (did or event.payload or event.type or event.frame):
                parsed.reject(line, "not an event")
            else:
                about = commit or event
                _add_account(parsed, did, received, about.account or about.identity or event.user)
        except ValueError:
            parsed.reject(line, "malformed post, repost or follow")
    parsed.skipped[OTHER] += others


def _is_v2(payload: Any) -> bool:
    return isinstance(payload, dict) and str(payload.get("$type")).startswith("network.bsky.jetstream.")


def _add_commit(
    parsed: Parsed, line: int, did: str | None, received: int | None, commit: Commit, deleted: dict[str, int]
) -> None:
    operation, collection, key = commit.operation or commit.action, commit.collection, commit.rkey
    if not (did and received and operation and collection and key):
        raise ValueError("not a commit")
    uri = f"at://{did}/{collection}/{key}"
    if collection == PROFILE:
        parsed.user_details.append(did, None, decode_profile(commit.record).display_name, None, received)
    elif operation == "update":
        parsed.skipped[OTHER] += 1
    elif operation == "delete":
        deleted[uri] = received
        parsed.notices.append(STATUS, uri, DELETED, True, received)
    else:
        content = decode_content(commit.record)
        at = made_at(received, key, content, commit.rev, LIVE_WITHIN if commit.live else 0)
        if deleted.get(uri) == received:  # made again in the same commit
            received += 1
        if collection == FOLLOW:
            add_follow(parsed, uri, did, content, at, received)
        else:
            add_status(parsed, line, (uri, did, collection, key), content, at, received)


def _add_account(parsed: Parsed, did: str | None, received: int | None, account: Account | None) -> None:
    if account is None:
        parsed.skipped[OTHER] += 1
        return
    did = did or account.did
    parsed.user_details.append(did, handle_of(account.handle), None, None, received)
    said = {account.active, account.is_active, account.is_active_in_camel} - {None}
    if said and account.status not in HOST_TROUBLE:
        parsed.notices.append(ACCOUNT, did, DELETED, False in said, received)
