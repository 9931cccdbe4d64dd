"""Files on S3-compatible storage. They are read from local copies, and written by uploading a finished file."""

import hashlib
import re
import sys
import uuid
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cassim.model.errors import CassimError

URL = re.compile(r"([a-z][a-z0-9]+)://")


def locate(place: str | Path) -> Path:
    """The path that a setting names. One on S3 is no `Path`, but offers the part of its interface that we use."""
    if not (url := URL.match(str(place))):
        return Path(place).expanduser()
    if url[1] != "s3" or not str(place)[url.end() :].strip("/"):
        raise CassimError(f"{place} is neither a local path nor like s3://bucket/folder: copy the files to one.")
    try:
        from cassim.pipeline.storage.s3 import StoredPath
    except ImportError:
        raise CassimError(f"{place} needs the s3 extra: install cassim again with [s3] after its path.") from None
    # Other machines write here too, so a remembered listing would mislead.
    path: Any = StoredPath(str(place).rstrip("/"), use_listings_cache=False)
    return path


def is_remote(path: Path) -> bool:
    return not isinstance(path, Path)


def storage_errors() -> tuple[type[Exception], ...]:
    """What failing storage raises. s3fs passes on botocore's own errors about connections and credentials."""
    botocore = sys.modules.get("botocore.exceptions")
    return (OSError, botocore.BotoCoreError) if botocore else (OSError,)


@cache
def scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="cassim-")


def copy_of(path: Any) -> Path:
    """Where the object's present content is kept for as long as this process lives."""
    tag = path.fs.info(path.path).get("ETag")
    if tag is None:
        raise IsADirectoryError(f"{path} is a folder")
    return Path(scratch().name, digest_of(str(path)), digest_of(tag), path.name)


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def fetched(path: Any) -> Path:
    """A local file with the same content and name."""
    if not is_remote(path):
        return path
    copy = copy_of(path)
    if not copy.exists():
        for outdated in copy.parent.parent.glob("*/[!.]*"):
            outdated.unlink(missing_ok=True)
        copy.parent.mkdir(parents=True, exist_ok=True)
        arriving = copy.with_name(f".{uuid.uuid4().hex}")
        path.fs.get_file(path.path, str(arriving))
        arriving.replace(copy)
    return copy


def upload(source: Path, path: Any, last: str | None) -> None:
    """An object appears whole or not at all. A folder cannot, so its file `last` says that it is whole."""
    if source.is_dir():
        for file in sorted(source.iterdir(), key=lambda file: file.name == last):
            upload(file, path / file.name, None)
    else:
        path.fs.put_file(str(source), path.path)


def remote_states(paths: list[Any]) -> list[tuple[str, int, str]]:
    """Each object's address, size and tag, from one listing of each folder."""
    folders = {path.parent for path in paths}
    listed = {entry["name"]: entry for folder in folders for entry in folder.fs.ls(folder.path, detail=True)}
    entries = (listed.get(path.path) or path.fs.info(path.path) for path in paths)
    return [(str(path), entry["size"], entry["ETag"]) for path, entry in zip(paths, entries, strict=True)]
