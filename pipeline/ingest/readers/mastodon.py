"""Mastodon statuses, from timelines or the streaming API. Ids are global, so that dumps of several servers merge."""

from __future__ import annotations

import re
from typing import Any

import msgspec
from msgspec import Struct

from cassim.pipeline.ingest.privacy.aliases import HANDLE, OTHER_ID
from cassim.pipeline.ingest.readers.json_records import json_records
from cassim.pipeline.ingest.readers.parsed import (
    ACCOUNT,
    CAPTURED,
    DELETED,
    EMBEDDED,
    PRIVATE,
    STATUS,
    SUSPENDED,
    Count,
    Parsed,
)
from cassim.pipeline.ingest.readers.source import Source

BREAK = re.compile(r"<br\s*/?>|</(?:p|li|blockquote)>")
TAG = re.compile(r"<[^<>]*>")
OPEN_TO_ALL = (None, "public", "unlisted")  # servers add visibilities of their own, all of them narrower
HOST = re.compile(r"https?://([^/]+)")


class Account(Struct, gc=False):
    id: str | int | None = None
    acct: str | None = None
    url: str | None = None
    suspended: bool | None = None

    def address(self) -> str | None:
        """`name@server`. A server leaves its own name out of its users' addresses."""
        if self.acct and "@" not in self.acct and (host := HOST.match(self.url or "")):
            return f"{self.acct}@{host[1]}"
        return self.acct or (None if self.id is None else str(self.id))


class Status(Struct, gc=False):
    id: str | int | None = None
    uri: str | None = None
    created_at: str | None = None
    account: Account | None = None
    content: str | None = None
    visibility: str | None = None
    reblog: Status | None = None
    quote: Status | None = None
    quoted_status: Status | None = None  # inside `quote`, where Mastodon wraps what other servers give directly
    reblogs_count: Count | None = None
    event: str | None = None
    payload: Status | str | None = None


def matches(record: dict[str, Any]) -> bool:
    return {"account", "content"} <= record.keys() or {"event", "payload"} <= record.keys()


def read(source: Source, parsed: Parsed) -> None:
    for line, record in json_records(source, parsed, Status):
        if record.event is None:
            _add(parsed, line, record, CAPTURED)
        elif record.event == "delete" and isinstance(record.payload, str):
            parsed.notices.append(STATUS, record.payload, DELETED, True, None)
        elif record.event != "update":
            parsed.skipped["stream notice"] += 1
        elif isinstance(record.payload, Status):
            _add(parsed, line, record.payload, CAPTURED)
        else:
            try:
                _add(parsed, line, msgspec.json.decode(record.payload or "", type=Status), CAPTURED)
            except msgspec.DecodeError:
                parsed.reject(line, "broken or cut-off JSON")


def _add(parsed: Parsed, line: int, status: Status, known: int) -> str | None:
    local = None if status.id is None else str(status.id)
    uri = status.uri or local
    if local and local != uri:
        parsed.aliases.append(local, uri)  # deletes name the local id
    original = status.reblog or (status.quote and (status.quote.quoted_status or status.quote))
    target = _add(parsed, line, original, EMBEDDED) if original and original.account else None
    text = None if target else TAG.sub("", BREAK.sub(" ", status.content or ""))
    author = _add_account(parsed, status.account) if status.account else None
    if status.visibility not in OPEN_TO_ALL:
        parsed.notices.append(STATUS, uri, PRIVATE, True, None)
    parsed.statuses.append(
        line, known, uri, author, status.created_at, text, target, not status.reblog, None, status.reblogs_count
    )
    return uri


def _add_account(parsed: Parsed, account: Account) -> str | None:
    address = account.address()
    if account.acct:
        for handle in {account.acct, address}:
            parsed.user_aliases.append(address, HANDLE, handle)
        if account.id is not None:
            parsed.user_aliases.append(address, OTHER_ID, str(account.id))
    if account.suspended:
        parsed.notices.append(ACCOUNT, address, SUSPENDED, True, None)
    return address
