"""Running one stage: skipped when its files are current, and refused when its inputs are not."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

import polars as pl

from cassim.model.errors import CassimError
from cassim.model.progress import log
from cassim.pipeline.durations import in_utc, parse_time
from cassim.pipeline.ingest.collection import Collection
from cassim.pipeline.ingest.frames import Frames, save_frames
from cassim.pipeline.ingest.privacy.filter import PrivacyFilter
from cassim.pipeline.ingest.privacy.forgotten import Forgotten
from cassim.pipeline.ingest.privacy.pseudonyms import Key, find_key
from cassim.pipeline.ingest.readers.paths import source_files
from cassim.pipeline.ingest.sources import reading_arguments
from cassim.pipeline.runner.claim import claim, exclusively
from cassim.pipeline.runner.stage import Stage
from cassim.pipeline.runner.stages import PRODUCER, stages_for
from cassim.pipeline.settings import Settings
from cassim.pipeline.storage import store
from cassim.pipeline.storage.files import file_states, is_within, remove_folder
from cassim.pipeline.storage.folder import FRAMES, key_name_of
from cassim.pipeline.storage.remote import locate
from cassim.pipeline.storage.versions import Version, named_version
from cassim.pipeline.text.embed import encoder_identity

PLACES = ("out", "cache", "checkpoints", "device", "fingerprint")  # arguments that do not change a stage's result


class Runner:
    def __init__(self, settings: Settings, home: Path | None = None) -> None:
        """`home` is the folder whose list of the forgotten applies, if that is not the output folder itself."""
        self.settings = settings
        self.out = locate(settings.out)
        self.home = home or self.out
        self.fingerprints: dict[str, str] = {}
        self.checked: set[Path] = set()

    @cached_property
    def sources(self) -> list[Path]:
        return [] if self.settings.data is None else source_files(self.settings.data)

    @property
    def reads_frames(self) -> bool:
        return self.settings.data is not None and is_within(locate(self.settings.data), self.out / FRAMES)

    @cached_property
    def key(self) -> Key | None:
        return find_key(key_name_of(self.home)) if self.settings.pseudonymise else None

    @cached_property
    def privacy(self) -> PrivacyFilter:
        return PrivacyFilter(Forgotten.of(self.home), self.key)

    @property
    def reading(self) -> dict[str, Any]:
        arguments = reading_arguments(self.settings)
        if self.reads_frames:  # their copy already has our column names, and any pseudonyms
            excluded = pl.Series(arguments["exclude_users"], dtype=pl.String)
            arguments |= {"columns": {}, "exclude_users": list(self.key.pseudonyms(excluded) if self.key else excluded)}
        return arguments

    @property
    def cache(self) -> Path:
        return locate(self.settings.embedding_cache) if self.settings.embedding_cache else self.home / "cache"

    def claim(self) -> None:
        claim(self.out, [] if self.reads_frames else self.sources, self.key.name if self.key else None)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Claim the output folder, and be the only run in it."""
        self.claim()
        with exclusively(self.out):
            yield

    def take_frames(self, frames: Frames) -> None:
        with self.alone():
            save_frames(frames, self.out / FRAMES, self.privacy, reading_arguments(self.settings))

    def path(self, table: str) -> Path:
        return self.out / PRODUCER[table].outputs[table]

    def fingerprint(self, stage: Stage) -> str:
        """A digest of the code, the input files and the settings of this stage and of all before it."""
        if stage.name not in self.fingerprints:
            upstream = [self.fingerprint(PRODUCER[table]) for table in stage.inputs]
            settings = [(name, self.identity(name, stage)) for name in stage.settings if name not in PLACES]
            self.fingerprints[stage.name] = digest(code_version(), stage.name, upstream, settings)
        return self.fingerprints[stage.name]

    def identity(self, name: str, stage: Stage) -> Any:
        """What stands for an argument in a fingerprint: for one that names files, their state."""
        if name == "data":
            return file_states(self.sources)
        if name == "encoder":
            return encoder_identity(self.settings.encoder)
        if name == "previous":
            return self.settings.previous
        if name == "screen":
            return self.privacy.forgotten.digest, self.privacy.key_name
        if name == "settings":  # only recorded; each one that matters is in an upstream fingerprint
            return None
        return self.argument(name, stage)

    def argument(self, name: str, stage: Stage) -> Any:
        settings = self.settings
        match name:
            case "out" | "cache" | "screen" | "reading" | "previous" | "settings":
                return getattr(self, name)
            case "checkpoints":
                return self.out / "checkpoints" / stage.name / self.fingerprint(stage)
            case "fingerprint":
                return self.fingerprint(stage)
            case "connected_only":
                return settings.connected and settings.protocol == "paper"
            case "split_at":
                return settings.compare_at and parse_time(settings.compare_at)
            case "graph_date":
                return settings.graph_date and in_utc(parse_time(settings.graph_date), settings.timezone)
        return getattr(settings, name)

    @cached_property
    def previous(self) -> Version | None:
        if not self.settings.previous:
            return None
        version = named_version(self.out, self.settings.previous)
        if version.as_of > Collection.from_dict(self.load("collection")).end:
            raise CassimError(f"{version.name} knows later data than this run does: choose an earlier --previous.")
        return version

    def is_current(self, stage: Stage) -> bool:
        return not any(map(self.problem_with, stage.outputs)) and stage.holds(self.out)

    def problem_with(self, table: str) -> str | None:
        path = self.path(table)
        stamp = store.stamp_of(path)
        if stamp != self.fingerprint(PRODUCER[table]):
            return "is missing or damaged" if stamp is None else "was made from other data, settings or code"
        if path not in self.checked and not store.is_whole(path):
            return "is damaged"
        self.checked.add(path)
        return None

    def load(self, table: str, lazy: bool = False) -> Any:
        if problem := self.problem_with(table):
            raise CassimError(f"{self.path(table)} {problem}: materialize `{table}` and what is upstream of it too.")
        return store.read(self.path(table), lazy)

    def make(self, table: str) -> None:
        """Bring a table and all that it needs up to date."""
        for stage in stages_for(table):
            self.run(stage)

    def run(self, stage: Stage) -> bool:
        """Bring the stage's files up to date. Returns whether that took any work."""
        with self.alone():
            if self.is_current(stage):
                return False
            for path in map(self.path, stage.outputs):
                if store.is_damaged(path):
                    log.warning("%s is damaged, and is made again.", path)
                    path.unlink()
                store.refuse_foreign(path)
            log.info("Making %s.", ", ".join(stage.outputs))
            tables = [self.load(table, lazy) for table, lazy in stage.inputs.items()]
            result = stage.function(*tables, **{name: self.argument(name, stage) for name in stage.settings})
            for table, file in stage.outputs.items():
                value = getattr(result, table) if len(stage.files) > 1 else result
                store.write(self.out / file, value, self.fingerprint(stage))
            remove_folder(self.out / "checkpoints" / stage.name)
            return True


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def code_version() -> str:
    roots = [Path(str(files(package))) for package in ("cassim.model", "cassim.pipeline")]
    sources = [
        path for root in roots for path in sorted(root.rglob("*")) if path.suffix in (".py", ".json", ".html", ".css")
    ]
    return digest(*(path.read_bytes() for path in sources))
