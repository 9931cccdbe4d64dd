"""The settings that say how to read the data, and which of it to keep."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import available_timezones

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.readers.columns import check_mapping
from cassim.pipeline.settings import FORMATS, TIME_UNITS


@dataclass(frozen=True)
class ReadOptions:
    format: str = "auto"
    columns: Mapping[str, str] = field(default_factory=dict)  # from our column names to the data's
    timezone: str = "UTC"
    date_order: str = "auto"
    time_unit: str = "auto"
    max_rejected: float = 0.05
    start: datetime | None = None
    as_of: datetime | None = None
    exclude_users: Collection[str] = ()
    text: bool = True

    def __post_init__(self) -> None:
        check_mapping(self.columns)
        if self.format not in ("auto", *FORMATS):
            raise CassimError(f"'{self.format}' is not a format: use auto or one of {', '.join(FORMATS)}.")
        if self.timezone != "UTC" and self.timezone not in available_timezones():
            raise CassimError(f"'{self.timezone}' is not a time zone: use a name like UTC or Europe/Paris.")
        if self.time_unit not in ("auto", *TIME_UNITS):
            raise CassimError(f"'{self.time_unit}' is not a time unit: use auto or one of {', '.join(TIME_UNITS)}.")
        if self.date_order not in ("auto", "dmy", "mdy"):
            raise CassimError(f"'{self.date_order}' is not a date order: use auto, dmy or mdy.")
