"""The output folder: whole files only, each stamped with the fingerprint of what it was made from."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from cassim.model.errors import CassimError
from cassim.model.files import replacing
from cassim.model.remote import fetched

STAMP = "cassim_fingerprint"
HTML_STAMP = f"<!-- {STAMP} "


def write(path: Path, value: Any, fingerprint: str) -> None:
    """Write a frame, a dict, named arrays or a page, as the file's ending says. Never replaces someone else's file."""
    refuse_foreign(path)
    stamp = {STAMP: fingerprint}
    with replacing(path) as partial:
        if path.suffix == ".parquet":
            value.lazy().sink_parquet(partial, metadata=stamp)
        elif path.suffix == ".safetensors":
            save_file(
                {name: np.require(array, requirements="C") for name, array in value.items()},
                partial,
                stamp,
            )
        elif path.suffix == ".json":
            partial.write_text(json.dumps(value | stamp, indent=2, allow_nan=False) + "\n", encoding="utf-8")
        else:
            partial.write_text(f"{HTML_STAMP}{fingerprint} -->\n{value}", encoding="utf-8")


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
    """The fingerprint in a file, or None for one that is absent, damaged or not ours."""
    try:
        path = fetched(path)
    except (FileNotFoundError, IsADirectoryError):
        return None
    try:
        if path.suffix == ".parquet":
            with path.open("rb") as file:
                return pl.read_parquet_metadata(file).get(STAMP)
        if path.suffix == ".safetensors":
            with safe_open(path, "np") as tensors:
                return (tensors.metadata() or {}).get(STAMP)
        if path.suffix == ".json":
            content = json.loads(path.read_bytes())
            return content.get(STAMP) if isinstance(content, dict) else None
        with path.open(encoding="utf-8") as page:
            line = page.readline(200)
        return line.split()[2] if line.startswith(HTML_STAMP) else None
    except (OSError, ValueError, SafetensorError, pl.exceptions.PolarsError):
        return None


def refuse_foreign(path: Path) -> None:
    if path.exists() and stamp_of(path) is None:
        raise CassimError(f"{path} is damaged or was not written by cassim: move it away, or choose another --out.")
