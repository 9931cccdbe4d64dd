"""The embeddings stage: a vector for every post with text, each distinct text encoded once."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from cassim.model.errors import CassimError
from cassim.model.progress import Progress, log
from cassim.pipeline.text.cache import read_shards, text_keys, write_shard

RECIPE = "mean of 128 tokens"  # part of the cache's key: change it when the encoder's arithmetic changes
SHARD_TEXTS = {"cpu": 2_048, "cuda": 32_768}  # the most work that a killed run loses


def embed(posts: pl.DataFrame, *, encoder: str, cache: Path, device: str = "auto") -> pl.DataFrame:
    """`message_id` and `embedding` (an array of float32) for the posts that have text, in their order."""
    written = with_text(posts)
    if written.is_empty():
        return pl.DataFrame(schema={"message_id": pl.String, "embedding": pl.Array(pl.Float32, 1)})
    keys, first, inverse = np.unique(text_keys(written["text"]), return_index=True, return_inverse=True)
    folder = cache_folder(cache, encoder)
    vectors = None
    for positions, found in cached_or_fresh(written["text"].gather(first), keys, folder, encoder, device):
        if vectors is None:
            vectors = np.empty((len(keys), found.shape[1]), np.float32)
        vectors[positions] = found
    assert vectors is not None
    return written.select("message_id").with_columns(pl.Series("embedding", vectors[inverse]))


def with_text(posts: pl.DataFrame) -> pl.DataFrame:
    return posts.select("message_id", pl.col("text").cast(pl.String)).filter(pl.col("text").str.strip_chars() != "")


def count_uncached(posts: pl.DataFrame, encoder: str, cache: Path) -> int:
    keys = np.unique(text_keys(with_text(posts)["text"]))
    cached = np.zeros(len(keys), bool)
    for positions, _ in read_shards(cache_folder(cache, encoder), keys) if len(keys) else ():
        cached[positions] = True
    return int((~cached).sum())


def part_of_texts(posts: pl.DataFrame, part: int, parts: int) -> pl.DataFrame:
    """The parts are about equally large, and equal texts fall in the same one."""
    written = with_text(posts)
    return written.filter(text_keys(written["text"]).view(np.uint64)[::2] % parts == part)


def cache_folder(cache: Path, encoder: str) -> Path:
    return cache / hashlib.sha256(f"{RECIPE} {encoder_identity(encoder)}".encode()).hexdigest()[:24]


def cached_or_fresh(
    texts: pl.Series, keys: np.ndarray, folder: Path, encoder: str, device: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Positions and vectors that together cover all the texts; fresh ones are cached as they come."""
    cached = np.zeros(len(keys), bool)
    for positions, vectors in read_shards(folder, keys):
        cached[positions] = True
        yield positions, vectors
    if cached.all():
        return

    from cassim.model.encoder import Encoder

    by_length = np.argsort(texts.str.len_bytes().to_numpy(), kind="stable")
    missing = by_length[~cached[by_length]]
    log.info("Embedding %s texts with %s (%s more are cached).", f"{len(missing):,}", encoder, f"{cached.sum():,}")
    loaded = Encoder(encoder, device)
    progress = Progress("Embedding", len(missing))
    size = SHARD_TEXTS[loaded.device.type]
    for start in range(0, len(missing), size):
        positions = missing[start : start + size]
        vectors = loaded.encode(texts.gather(positions).to_list(), progress.advance)
        if not np.isfinite(vectors).all():
            raise CassimError(f"The encoder {encoder!r} gives values that are not numbers; choose another --encoder.")
        write_shard(folder, keys[positions], vectors)
        yield positions, vectors


def encoder_identity(encoder: str) -> str:
    """A hub model's name, or a digest of a local folder's files, which a moved or copied folder keeps."""
    folder = Path(encoder).expanduser()
    if not folder.is_dir():
        return encoder
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.is_file() and not path.name.startswith("."):
            status = path.stat()
            digest.update(path.name.encode() + file_digest(path.resolve(), status.st_size, status.st_mtime_ns))
    return f"folder:{digest.hexdigest()[:24]}"


@lru_cache(maxsize=256)
def file_digest(path: Path, size: int, modified: int) -> bytes:
    """The size and time are there to key the memo: a process reads an unchanged file once."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
