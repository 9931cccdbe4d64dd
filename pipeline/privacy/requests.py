"""Reading the ids to forget from a file: a plain list, or the results of a batch compliance job."""

import msgspec
import polars as pl

from cassim.model.errors import CassimError
from cassim.model.remote import fetched, locate
from cassim.pipeline.privacy.ids import as_ids
from cassim.pipeline.read.source import Source
from cassim.pipeline.sources import read_ids


class Event(msgspec.Struct):
    """A line of what `twarc2 compliance-job download` writes."""

    id: str | int
    action: str
    reason: str = ""


def read_request(file: str, column: str) -> pl.Series:
    """Nothing is skipped, since a line that was passed over would be a person who is not forgotten."""
    source = Source(fetched(locate(file)), file)
    if source.path.suffix == ".parquet" or not (source.head and source.head[0].lstrip().startswith("{")):
        return read_ids(file, column)
    events = []
    for number, line in source.lines():
        try:
            events += [msgspec.json.decode(line, type=Event)] if line.strip() else []
        except msgspec.DecodeError as error:
            raise CassimError(f"Line {number} of {file} is not a compliance result ({error}): mend it.") from None
    if source.damaged_at:
        raise CassimError(f"{file} is cut off or damaged: download it again.")
    return as_ids(event.id for event in events if event.reason != "scrub_geo")  # no table holds places
