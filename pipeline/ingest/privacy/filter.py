"""What all data passes on its way into an output folder or a forecast."""

from dataclasses import dataclass, field

from cassim.pipeline.ingest.privacy.forgotten import Forgotten
from cassim.pipeline.ingest.privacy.ids import Tables
from cassim.pipeline.ingest.privacy.pseudonyms import Key


@dataclass(frozen=True)
class PrivacyFilter:
    forgotten: Forgotten = field(default_factory=Forgotten)
    key: Key | None = None

    def __bool__(self) -> bool:
        return bool(self.forgotten or self.key)

    @property
    def key_name(self) -> str | None:
        return self.key.name if self.key else None

    def apply(self, tables: Tables) -> Tables:
        """Pseudonyms come first, because the list of a pseudonymised folder holds those."""
        if self.key:
            tables = self.key.disguise(tables)
        if self.forgotten:
            removal = self.forgotten.found_in(tables.values())
            tables = {name: removal.apply(table) for name, table in tables.items()}
        return tables
