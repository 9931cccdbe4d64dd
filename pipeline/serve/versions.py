"""Versions: immutable folders that each hold all that a forecast needs, and the pointer to the served one."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
import xxhash

from cassim.model.errors import CassimError
from cassim.model.forecaster import Forecaster, forecaster_class
from cassim.model.options import Options
from cassim.model.storage import Arrays, world_from_arrays
from cassim.model.world import World
from cassim.pipeline.run import store

FORMAT = 1
MANIFEST, POINTER = "manifest.json", "served.json"


@dataclass(frozen=True)
class Version:
    folder: Path
    manifest: dict[str, Any]

    @staticmethod
    def open(folder: Path) -> "Version":
        """Read a version's manifest. Each other file is checked against it when it is loaded."""
        try:
            manifest = store.read(folder / MANIFEST)
            number, checksum = int(manifest["format"]), manifest.pop("checksum", None)
        except FileNotFoundError:
            raise CassimError(f"{folder} holds no trained model: give the --out folder of a finished run.") from None
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise damaged(folder / MANIFEST) from None
        if number > FORMAT:
            raise CassimError(f"{folder} is in format {number}, and this cassim reads up to {FORMAT}: upgrade cassim.")
        if checksum != manifest_checksum(manifest):
            raise damaged(folder / MANIFEST)
        return Version(folder, manifest)

    @property
    def name(self) -> str:
        return self.manifest["name"]

    def load(self, table: str) -> Any:
        file = next(file for file in self.manifest["files"] if Path(file).stem == table)
        return store.read(self.checked(file))

    def checked(self, file: str) -> Path:
        path = self.folder / file
        if not path.is_file() or file_checksum(path) != self.manifest["files"][file]:
            raise damaged(path)
        return path

    def verify(self) -> None:
        for file in self.manifest["files"]:
            self.checked(file)

    @cached_property
    def world(self) -> World:
        return world_from_arrays(self.load("world"))

    @cached_property
    def user_ids(self) -> pl.Series:
        return self.load("users")["user_id"].rechunk()

    @cached_property
    def text_space(self) -> Arrays:
        return self.load("text_space")

    def forecaster(self, device: str) -> Forecaster:
        options = self.manifest["options"]
        return forecaster_class(self.manifest["model"])(
            Options(**options | {"without": tuple(options["without"]), "device": device}), self.load("weights")
        )


def damaged(path: Path) -> CassimError:
    return CassimError(f"{path} is missing or damaged: copy the version again, or roll back to another.")


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]


def manifest_checksum(manifest: dict[str, Any]) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(manifest, sort_keys=True).encode())


def write_version(models: Path, manifest: dict[str, Any], files: dict[str, Any]) -> Version:
    """Build the folder under a hidden name and then rename it, so that a version is whole or absent."""
    name = manifest["name"]
    partial = models / ".partial"
    shutil.rmtree(partial, ignore_errors=True)
    for file, value in files.items():
        store.write(partial / file, value, name)
    manifest = {"format": FORMAT, **manifest, "files": {file: file_checksum(partial / file) for file in files}}
    store.write(partial / MANIFEST, manifest | {"checksum": manifest_checksum(manifest)}, name)
    return Version.open(partial.rename(models / name))


def list_versions(out: Path) -> list[Version]:
    """Oldest first."""
    versions = [Version.open(path.parent) for path in (out / "models").glob(f"[!.]*/{MANIFEST}")]
    return sorted(versions, key=lambda version: version.manifest["created_at"])


def served_version(out: Path) -> Version | None:
    pointer = out / "models" / POINTER
    if not pointer.exists():
        return None
    if store.stamp_of(pointer) is None:
        raise damaged(pointer)
    return Version.open(out / "models" / store.read(pointer)["version"])


def find_version(folder: Path) -> Version:
    """The served version of an output folder, or the version that the folder itself is."""
    return served_version(folder) or Version.open(folder)


def promote(version: Version) -> None:
    version.verify()
    store.write(version.folder.parent / POINTER, {"version": version.folder.name}, version.name)
