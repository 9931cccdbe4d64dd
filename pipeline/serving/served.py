"""The pointer to the served version: reading it, promoting a version, and rolling back."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from cassim.model.errors import CassimError
from cassim.model.progress import log
from cassim.pipeline.ingest.privacy.forgotten import Forgotten
from cassim.pipeline.storage import store
from cassim.pipeline.storage.locks import locked
from cassim.pipeline.storage.versions import Version, named_version, no_model, version_names, whole_version

POINTER = "served.json"
SERVED_MODEL = "served_model.json"  # the asset that shows what the pointer names


class Pointer(NamedTuple):
    version: str | None  # the served one
    earlier: list[str]  # those served before it, the latest last
    rolled_back: list[str]


NOTHING_SERVED = Pointer(None, [], [])


def read_pointer(out: Path) -> Pointer:
    path = out / "models" / POINTER
    try:
        return Pointer(**store.read(path))
    except (FileNotFoundError, NotADirectoryError):
        return NOTHING_SERVED
    except (ValueError, TypeError, AttributeError):
        raise CassimError(f"{path} is damaged: delete it, and name a version to `cassim rollback`.") from None


def pointer_lock(out: Path) -> AbstractContextManager[bool]:
    """Held only for a moment, so that a rollback need not wait for a training run."""
    return locked(out / ".cassim.served.lock")


def served_version(out: Path) -> Version | None:
    name = read_pointer(out).version
    return named_version(out, name) if name else None


def describe_served(out: Path) -> dict[str, str | None]:
    name = read_pointer(out).version
    if version := whole_version(out, name):
        return {"version": name, "as_of": version.as_of.isoformat(), "model": version.manifest.model}
    return {"version": name, "as_of": None, "model": None}


def find_version(folder: Path) -> Version:
    """The served version of an output folder, or the version that the folder itself is, checked to be whole."""
    version = served_version(folder) or Version.open(folder)
    version.verify()
    return version


def promote(out: Path, version: Version, compared_with: str | None = None) -> None:
    """Serve the version, unless that would undo a rollback or replace a version that it was not compared with."""
    version.verify()
    with pointer_lock(out):
        served, earlier, rolled_back = read_pointer(out)
        if version.name in rolled_back:
            log.warning("%s is not served, because it was rolled back.", version.name)
        elif compared_with and served not in (None, compared_with, version.name):
            log.warning(
                "%s is not served, because it was compared with %s and not %s.", version.name, compared_with, served
            )
        else:
            point_at(out, version.name, [*earlier, served], rolled_back)


def roll_back(out: Path, name: str | None = None) -> Version:
    """Serve the named version, or the one that was served before this one."""
    if not version_names(out):
        raise no_model(out)
    with pointer_lock(out):
        served, earlier, rolled_back = read_pointer(out)
        if not (name or earlier):
            raise CassimError("No version was served before this one: name one that `cassim models` lists.")
        version = named_version(out, name or earlier[-1])
        version.verify()
        if Forgotten(version.load("forgotten")).digest != Forgotten.of(out).digest:
            raise CassimError(f"{version.name} may hold forgotten users or messages: run `cassim forget` first.")
        if version.name in earlier:
            position = earlier.index(version.name)
            point_at(out, version.name, earlier[:position], [*rolled_back, *earlier[position:], served])
        else:
            point_at(out, version.name, [*earlier, served], rolled_back)
        if stamp := store.stamp_of(out / SERVED_MODEL):
            store.write(out / SERVED_MODEL, describe_served(out), stamp)
    return version


def point_at(out: Path, name: str, earlier: Sequence[str | None], rolled_back: Sequence[str | None]) -> None:
    others = ([each for each in names if each and each != name] for names in (earlier, rolled_back))
    store.write(out / "models" / POINTER, Pointer(name, *others)._asdict(), name)
