"""The embedding cache: a folder per encoder of immutable shards, which hold hashes of texts and their vectors."""

import hashlib
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from cassim.model.errors import CassimError
from cassim.model.files import replacing

KEY_BYTES = 16
KEY = np.dtype(f"S{KEY_BYTES}")


def text_keys(texts: Iterable[str]) -> np.ndarray:
    return np.array([hashlib.blake2b(text.encode(), digest_size=KEY_BYTES).digest() for text in texts], dtype=KEY)


def write_shard(folder: Path, keys: np.ndarray, vectors: np.ndarray) -> None:
    """Add a shard under a name of its own, so that processes sharing the folder need no lock."""
    with replacing(folder / f"{uuid.uuid4().hex}.safetensors") as partial:
        partial.write_bytes(save({"keys": keys.view(np.uint8), "vectors": vectors}))


def read_shards(folder: Path, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Shard by shard, positions in the sorted keys `wanted` and the vectors cached for them."""
    for path in sorted(folder.glob("*.safetensors")):
        try:
            with safe_open(path, "numpy") as shard:
                keys = shard.get_tensor("keys").view(KEY)
                positions = np.searchsorted(wanted, keys).clip(max=len(wanted) - 1)
                rows = np.flatnonzero(wanted[positions] == keys)
                if len(rows):
                    span = shard.get_slice("vectors")[int(rows[0]) : int(rows[-1]) + 1]
                    yield positions[rows], span[rows - rows[0]]
        except SafetensorError as error:
            raise CassimError(f"The embedding cache file {path} is damaged; delete it and run again.") from error
