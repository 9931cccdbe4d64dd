"""Parts that the networks' JSON records have in common, and the test that keeps a reader from a look-alike."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct

from cassim.pipeline.ingest.readers.clocks import LIMIT_SECONDS

Count = Annotated[int, Meta(ge=0, lt=2**32)]
AnyCount = int | float | str | None  # old tweets have "100+" and -1, and pandas writes 7.0
if TYPE_CHECKING:
    Empty = tuple[()]
else:
    Empty = Annotated[dict[str, None], Meta(max_length=0)]  # how R writes a missing list

LATEST = int(LIMIT_SECONDS) * 10**6
SHARING = re.compile(r"(?i)retweet|repost|reblog|renote|reshare|quote|boost|forward|referenc")
POINTER = re.compile(r"(?i)(id|id_?str|of|from|ur[il]|tweet|post|status)$")


class Unread(Struct, gc=False):
    """An object that matters only by being there."""


class Identified(Struct, gc=False):
    id: int | float | str | None = None  # often rounded, so only for files without id_str
    id_str: str | None = None

    def exact_id(self) -> str | None:
        return self.id_str or (None if self.id is None or isinstance(self.id, float) else str(self.id))


def count_in(written: AnyCount) -> int | None:
    if written is None:
        return None
    if type(written) is int:
        return written if 0 <= written < 2**32 else None
    digits = str(written).removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 10 else None


def from_iso(written: str | None) -> int | None:
    """A time with its zone in microseconds, or None."""
    if not written:
        return None
    try:
        time = datetime.fromisoformat(written)
    except ValueError:
        return None
    microseconds = round(time.timestamp() * 1e6) if time.tzinfo else 0
    return microseconds if 0 < microseconds < LATEST else None


def from_milliseconds(written: int | float | str | None) -> int | None:
    """In microseconds. Since 2001, such a time has had 13 digits before any point."""
    digits = str(written).partition(".")[0]
    time = int(digits) * 1000 if digits.isdecimal() and len(digits) == 13 else None
    return time if time and time < LATEST else None


def shares_otherwise(record: dict[str, Any], understood: Collection[str]) -> bool:
    """Whether some other field may name what the record shares. A reader would take such a repost for a post."""
    others = (key for key in record if SHARING.search(key) and key not in understood)
    return any(POINTER.search(key) or isinstance(record[key], dict | list) for key in others)
