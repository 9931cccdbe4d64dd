"""The output folder: whole files only, each stamped with the fingerprint of what it was made from and a checksum."""

import hashlib
import json
import mmap
import uuid
from dataclasses import asdict, is_dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from cassim.model.errors import CassimError
from cassim.pipeline.storage.files import replacing
from cassim.pipeline.storage.remote import fetched

STAMP = "cassim_fingerprint"
HTML_STAMP = f"<!-- {STAMP} "
UNREADABLE = (
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
    ValueError,
    SafetensorError,
    pl.exceptions.PolarsError,
)


def write(path: Path, value: Any, fingerprint: str) -> None:
    """Write a frame, a record, named arrays or a page, as the file's ending says, but over nobody else's file."""
    refuse_foreign(path)
    placeholder = uuid.uuid4().hex  # as long as the checksum that takes its place
    stamp = {STAMP: f"{fingerprint} {placeholder}"}
    with replacing(path) as partial:
        if path.suffix == ".parquet":
            try:
                value.lazy().sink_parquet(partial, metadata=stamp)
            except pl.exceptions.ComputeError:
                with partial.open("ab") as probe:  # polars hides a full disk that it meets in the footer
                    probe.write(bytes(2**16))
                raise
        elif path.suffix == ".safetensors":
            save_file(
                {name: np.require(array, requirements="C") for name, array in value.items()},
                partial,
                stamp,
            )
        elif path.suffix == ".json":
            partial.write_text(json.dumps(as_json(value) | stamp, indent=2, allow_nan=False) + "\n", encoding="utf-8")
        else:
            partial.write_text(f"{HTML_STAMP}{stamp[STAMP]} -->\n{value}", encoding="utf-8")
        with partial.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
            start = content.find(placeholder.encode())
            content[start : start + len(placeholder)] = checksum_around(content, placeholder).encode()


def as_json(record: Any) -> dict[str, Any]:
    fields = asdict(record) if is_dataclass(record) and not isinstance(record, type) else record
    return json.loads(json.dumps(fields, default=datetime.isoformat))


def read(path: Path, lazy: bool = False) -> Any:
    path = fetched(path)
    if path.suffix == ".parquet":
        return pl.scan_parquet(path, glob=False) if lazy else pl.read_parquet(path, glob=False)
    if path.suffix == ".safetensors":
        return load_file(path)
    if path.suffix == ".json":
        return {key: value for key, value in json.loads(path.read_bytes()).items() if key != STAMP}
    return path.read_text(encoding="utf-8").partition("\n")[2]


def stamp_of(path: Path) -> str | None:
    """The fingerprint in a file, or None for one that is absent, unreadable or not ours."""
    try:
        return read_stamp(path).partition(" ")[0] or None
    except UNREADABLE:
        return None


def is_whole(path: Path) -> bool:
    """Whether the file is still as it was written. One from format 1 has no checksum, and counts if it opens."""
    try:
        checksum = read_stamp(path).partition(" ")[2]
        with fetched(path).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return not checksum or checksum == checksum_around(content, checksum)
    except UNREADABLE:
        return False


def is_damaged(path: Path) -> bool:
    """Whether the file cannot be opened as what its ending says, or was changed after we wrote it."""
    return path.is_file() and not is_whole(path)


def read_stamp(path: Path) -> str:
    """The fingerprint and the checksum, or nothing for a file that is not ours."""
    path = fetched(path)
    if path.suffix == ".parquet":
        with path.open("rb") as file:
            return pl.read_parquet_metadata(file).get(STAMP, "")
    if path.suffix == ".safetensors":
        with safe_open(path, "np") as tensors:
            return (tensors.metadata() or {}).get(STAMP, "")
    if path.suffix == ".json":
        content = json.loads(path.read_bytes())
        return str(content.get(STAMP, "")) if isinstance(content, dict) else ""
    with path.open(encoding="utf-8", errors="replace") as page:
        line = page.readline(200)
    return line.removeprefix(HTML_STAMP).partition(" -->")[0] if line.startswith(HTML_STAMP) else ""


def checksum_around(content: mmap.mmap, field: str) -> str:
    """Of all the bytes but those of the field that holds the checksum."""
    start, checksum = content.find(field.encode()), xxhash.xxh3_128()
    with memoryview(content) as view:
        checksum.update(view[:start])
        checksum.update(view[start + len(field) :])
    return checksum.hexdigest()


def refuse_foreign(path: Path) -> None:
    if path.exists() and stamp_of(path) is None:
        raise CassimError(f"{path} is damaged or was not written by cassim: move it away, or choose another --out.")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
