"""The settings that say how to interpret a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from zoneinfo import available_timezones

from cassim.model.errors import CassimError


@dataclass(frozen=True)
class Options:
    columns: Mapping[str, str] = field(default_factory=dict)
    timezone: str = "UTC"
    date_order: str = "auto"

    def __post_init__(self) -> None:
        if self.timezone != "UTC" and self.timezone not in available_timezones():
            raise CassimError(f"'{self.timezone}' is not a time zone: use a name like UTC or Europe/Paris.")
        if self.date_order not in ("auto", "dmy", "mdy"):
            raise CassimError(f"'{self.date_order}' is not a date order: use auto, dmy or mdy.")
