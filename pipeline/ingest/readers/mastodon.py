"""Mastodon statuses, from timelines or the streaming API. Ids are global, so that dumps of several servers merge."""

from __future__ import annotations

import re
from typing import Any

from msgspec import Struct

from cassim.pipeline.ingest.privacy.aliases import HANDLE, OTHER_ID
from cassim.pipeline.ingest.readers.json_records import decoded, json_records
from cassim.pipeline.ingest.readers.json_shapes import AnyCount, Count, Empty, Unread, count_in, shares_otherwise
from cassim.pipeline.ingest.readers.parsed import (
    ACCOUNT,
    CAPTURED,
    DELETED,
    EMBEDDED,
    PRIVATE,
    STATUS,
    SUSPENDED,
    Parsed,
)
from cassim.pipeline.ingest.readers.source import Source

BREAK = re.compile(r"<br\s*/?>|</(?:p|li|blockquote)>")
TAG = re.compile(r"<[^<>]*>")
QUOTE_LINE = re.compile(r'<p class="quote-inline">.*?</p>')  # the server's link for clients that show no quotes
LINK = re.compile(r'<a (?![^>]*class="[^"]*(?:mention|hashtag))')
OPEN_TO_ALL = (None, "public", "unlisted")  # servers add visibilities of their own, all of them narrower
PROFILE = re.compile(r"https?://([^/]+)(?:/@([^/@]+)$)?")
EVENT_LINE = re.compile(r"event: ?[\w.]+$|data: ?[{\d]|:(\)|thump)$")
UNDERSTOOD = ("reblog", "quote", "quote_id", "quote_url", "quote_approval")


class Account(Struct, gc=False):
    id: str | int | None = None
    acct: str | None = None
    display_name: str | None = None
    url: str | None = None
    followers_count: AnyCount = None
    suspended: bool | None = None


class Status(Struct, gc=False):
    id: str | int | None = None
    created_at: str | None = None
    in_reply_to_id: str | int | None = None
    spoiler_text: str | None = None
    visibility: str | None = None
    language: str | None = None
    uri: str | None = None
    url: str | None = None
    reblogs_count: Count | None = None
    content: str | None = None
    reblog: Status | None = None
    account: Account | None = None
    media_attachments: list[Unread] | Empty | None = None
    quote: Quote | None = None
    quote_id: str | int | None = None  # other servers'


class Quote(Status, gc=False):
    """Mastodon wraps what other servers give directly, and within a quoted status gives only the local id."""

    quoted_status: Status | None = None
    quoted_status_id: str | int | None = None


class Record(Status, gc=False):
    event: str | None = None
    payload: Status | str | None = None


def matches(record: dict[str, Any]) -> bool:
    if "event" in record:
        return isinstance(record.get("payload"), str) or (
            isinstance(record.get("payload"), dict) and matches(record["payload"])
        )
    account = record.get("account")
    return {"content", "created_at"} <= record.keys() and isinstance(account, dict) and "acct" in account


def misreads(record: dict[str, Any]) -> bool:
    return shares_otherwise(record, UNDERSTOOD)


def is_event_stream(source: Source) -> bool:
    lines = [line for line in source.head if EVENT_LINE.match(line)]
    return 2 * len(lines) > len(source.head) and any(line[0] == ":" or '"created_at"' in line for line in lines)


def read(source: Source, parsed: Parsed) -> None:
    for line, record in json_records(source, parsed, Record):
        if record.event is None:
            _add(parsed, line, record, CAPTURED)
        elif not isinstance(record.payload, Status):
            _add_event(parsed, line, record.event, (record.payload or "").encode())
        elif record.event == "update":
            _add(parsed, line, record.payload, CAPTURED)
        else:
            parsed.skipped["stream notice"] += 1


def read_event_stream(source: Source, parsed: Parsed) -> None:
    """Server-sent events: a line that names the event, and a line with its payload."""
    event = "update"
    for line, text in source.byte_lines():
        if text.startswith(b"data:"):
            parsed.records += 1
            _add_event(parsed, line, event, text[len("data:") :])
            event = "update"
        elif text.startswith(b"event:"):
            event = text[len("event:") :].strip().decode(errors="replace")
        elif text.strip() and not text.startswith(b":"):  # a heartbeat
            parsed.records += 1
            parsed.reject(line, "not a line of an event stream")


def _add_event(parsed: Parsed, line: int, event: str, payload: bytes) -> None:
    if event == "delete":
        parsed.notices.append(STATUS, payload.decode(errors="replace").strip(), DELETED, True, None)
    elif event != "update":
        parsed.skipped["stream notice"] += 1
    elif status := decoded(parsed, line, payload, Status):
        _add(parsed, line, status, CAPTURED)


def _add(parsed: Parsed, line: int, status: Status, known: int) -> str | None:
    local = None if status.id is None else str(status.id)
    uri = status.uri or local
    if status.visibility not in OPEN_TO_ALL:
        parsed.notices.append(STATUS, uri, PRIVATE, True, None)
    if local and local != uri:
        parsed.aliases.append(local, uri)  # deletes and nested quotes name the local id
    target = _add_shared(parsed, line, status) if status.reblog or status.quote or status.quote_id else None
    account = status.account
    if known == EMBEDDED and parsed.is_repeat(known, uri, status.reblogs_count) and not (account and account.suspended):
        return uri
    author = _add_account(parsed, account) if account else None
    text = link = has_link = None
    if not target:
        text, has_link = _content(status)
        link = status.url or (uri if uri and uri.startswith("http") else None)
    event = line, known, uri, author, status.created_at, text, target, not status.reblog, None, status.reblogs_count
    has_media, is_reply = bool(status.media_attachments), status.in_reply_to_id is not None
    parsed.statuses.append(*event, link, status.language, has_media, has_link, is_reply)
    return uri


def _add_shared(parsed: Parsed, line: int, status: Status) -> str | None:
    """Returns the id of what the status shares. A quote that its original's author has not allowed names nothing."""
    original = status.reblog or (status.quote and (status.quote.quoted_status or status.quote))
    if original and original.account:
        return _add(parsed, line, original, EMBEDDED)
    named = (
        (status.quote and status.quote.quoted_status_id)
        or status.quote_id
        or (original and (original.uri or original.id))
    )
    return str(named) if named else None


def _content(status: Status) -> tuple[str, bool]:
    """The text, which begins with any content warning, and whether it has a link."""
    html = status.content or ""
    if status.quote:
        html = QUOTE_LINE.sub("", html)
    text = TAG.sub("", BREAK.sub(" ", html))
    return f"{status.spoiler_text} {text}" if status.spoiler_text else text, "<a " in html and bool(LINK.search(html))


def _add_account(parsed: Parsed, account: Account) -> str | None:
    """Returns `name@server`."""
    key = account.acct, account.url, account.id
    address = parsed.addresses.get(key)
    if address is None:
        address = parsed.addresses[key] = _add_names(parsed, account)
    if account.suspended:
        parsed.notices.append(ACCOUNT, address, SUSPENDED, True, None)
    handle = address if account.acct else None
    parsed.user_details.append(address, handle, account.display_name or None, count_in(account.followers_count), None)
    return address


def _add_names(parsed: Parsed, account: Account) -> str | None:
    """A server leaves its own name out of its users' addresses, and its pages may be on another domain than those."""
    local = None if account.id is None else str(account.id)
    if not account.acct:
        return local
    address, profile = account.acct, PROFILE.match(account.url or "")
    if profile and "@" not in address:
        address = f"{address}@{profile[1]}"
        parsed.user_aliases.append(address, HANDLE, account.acct)
    elif profile and profile[2] and (at_home := f"{profile[2]}@{profile[1]}") != address:
        parsed.same_users[at_home] = address
    if local:
        parsed.user_aliases.append(address, OTHER_ID, local)
    return address
