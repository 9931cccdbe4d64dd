"""X's compliance events, of the v1.1 and v2 streams and of batch jobs."""

from datetime import datetime

from msgspec import Raw

from cassim.pipeline.ingest.readers.json_shapes import Identified, from_milliseconds
from cassim.pipeline.ingest.readers.parsed import (
    ACCOUNT,
    DELETED,
    DROPPED,
    EITHER,
    PROTECTED,
    STATUS,
    SUSPENDED,
    Parsed,
)
from cassim.pipeline.ingest.readers.times import microseconds

# Each event's subject, the state that it is about, and whether that begins or ends.
EVENTS = {
    "delete": (STATUS, DELETED, True),
    "drop": (STATUS, DROPPED, True),
    "undrop": (STATUS, DROPPED, False),
    "user_delete": (ACCOUNT, DELETED, True),
    "user_undelete": (ACCOUNT, DELETED, False),
    "user_protect": (ACCOUNT, PROTECTED, True),
    "user_unprotect": (ACCOUNT, PROTECTED, False),
    "user_suspend": (ACCOUNT, SUSPENDED, True),
    "user_unsuspend": (ACCOUNT, SUSPENDED, False),
}
# These are about places, profiles and single countries, of which no table holds anything.
WITHOUT_EFFECT = ("scrub_geo", "withheld", "status_withheld", "user_withheld", "user_profile_modification")
NAMES = (*EVENTS, "tweet_edit", *WITHOUT_EFFECT)


class Event(Identified, gc=False):
    status: Identified | None = None
    tweet: Identified | None = None
    user: Identified | None = None
    edit_tweet_ids: tuple[str, ...] = ()
    timestamp_ms: int | str | None = None
    event_at: datetime | None = None

    def time(self) -> int | None:
        if self.event_at:
            return microseconds(self.event_at.timestamp())
        return from_milliseconds(self.timestamp_ms)


class Events(Identified, gc=False):
    """The fields by which an object in a tweet's place is an event."""

    delete: Event | None = None
    drop: Event | None = None
    undrop: Event | None = None
    user_delete: Event | None = None
    user_undelete: Event | None = None
    user_protect: Event | None = None
    user_unprotect: Event | None = None
    user_suspend: Event | None = None
    user_unsuspend: Event | None = None
    tweet_edit: Event | None = None
    scrub_geo: Raw = Raw()
    withheld: Raw = Raw()
    status_withheld: Raw = Raw()
    user_withheld: Raw = Raw()
    user_profile_modification: Raw = Raw()


def add_event(parsed: Parsed, record: Events) -> bool:
    """Returns whether the record is an event."""
    for name, (subject, state, holds) in EVENTS.items():
        if event := getattr(record, name):
            if named := (event.status or event.tweet or event.user or event).exact_id():
                parsed.notices.append(subject, named, state, holds, event.time())
            else:  # a like was deleted
                parsed.skipped["stream notice"] += 1
            return True
    if record.tweet_edit:
        for version in record.tweet_edit.edit_tweet_ids[1:]:
            parsed.aliases.append(version, record.tweet_edit.edit_tweet_ids[0])
        return True
    if any(len(getattr(record, name)) for name in WITHOUT_EFFECT):
        parsed.skipped["stream notice"] += 1
        return True
    return False


def asks_removal(action: str, reason: str) -> bool:
    """Of a batch job's result. Removed places need no action, since no table holds any."""
    return action == "delete" and reason != "scrub_geo"


def add_result(parsed: Parsed, named: str, action: str, reason: str, at: datetime | None) -> None:
    if asks_removal(action, reason):
        state = reason if reason in (PROTECTED, SUSPENDED) else DELETED
        parsed.notices.append(EITHER, named, state, True, at and microseconds(at.timestamp()))
    else:
        parsed.skipped["stream notice"] += 1
