"""The embedding cache: a folder per encoder of immutable shards, which hold hashes of texts and their vectors."""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from cassim.model.errors import CassimError
from cassim.model.files import replacing
from cassim.model.remote import fetched

KEY_BYTES = 16
KEY = np.dtype(f"S{KEY_BYTES}")


def text_keys(texts: Iterable[str]) -> np.ndarray:
    return np.array([hashlib.blake2b(text.encode(), digest_size=KEY_BYTES).digest() for text in texts], dtype=KEY)


def write_shard(folder: Path, keys: np.ndarray, vectors: np.ndarray) -> None:
    """Add a shard under a name of its own, so that processes sharing the folder need no lock."""
    with replacing(folder / f"{uuid.uuid4().hex}.safetensors") as partial:
        partial.write_bytes(save({"keys": keys.view(np.uint8), "vectors": vectors}))


def drop_from_cache(cache: Path, is_unwanted: Callable[[np.ndarray], np.ndarray]) -> None:
    """Take the vectors whose keys are unwanted out of every encoder's shards."""
    for path in sorted(cache.glob("*/*.safetensors")):
        with opened(path) as shard:
            keys = shard.get_tensor("keys").view(KEY)
            unwanted = is_unwanted(keys)
            if unwanted.any() and not unwanted.all():
                write_shard(path.parent, keys[~unwanted], shard.get_tensor("vectors")[~unwanted])
        if unwanted.any():
            path.unlink()


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(fetched(path), "numpy") as shard:
            yield shard
    except SafetensorError as error:
        raise CassimError(f"The embedding cache file {path} is damaged; delete it and run again.") from error


def read_shards(folder: Path, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Shard by shard, positions in the sorted keys `wanted` and the vectors cached for them."""
    for path in sorted(folder.glob("*.safetensors")):
        with suppress(FileNotFoundError), opened(path) as shard:  # `forget` may have just replaced it
            keys = shard.get_tensor("keys").view(KEY)
            positions = np.searchsorted(wanted, keys).clip(max=len(wanted) - 1)
            rows = np.flatnonzero(wanted[positions] == keys)
            if len(rows):
                span = shard.get_slice("vectors")[int(rows[0]) : int(rows[-1]) + 1]
                yield positions[rows], span[rows - rows[0]]
