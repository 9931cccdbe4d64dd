"""Giving messages a topic from the topics table alone, and carrying topic ids from one fit to the next."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from cassim.model.errors import CassimError

ASSIGNED = pl.Schema({"message_id": pl.String(), "topic": pl.Int32()})
BLOCK = 16_384
SAME_TOPIC = 0.75  # the cosine of two centred centroids from which they count as one topic


def assign_topics(embeddings: pl.DataFrame, topics: pl.DataFrame) -> pl.DataFrame:
    """`message_id` and the `topic` of the nearest prototype, which is null where there are no topics."""
    if embeddings.is_empty() or topics.is_empty():
        return embeddings.select("message_id").with_columns(topic=None).cast(ASSIGNED)
    if embeddings.schema["embedding"] != topics.schema["centre"]:
        raise CassimError("The topics were found with another encoder; use that --encoder, or find them again.")
    centre = topics["centre"].to_numpy()[0]
    owners = np.repeat(topics["topic"].to_numpy(), topics["prototypes"].list.len().to_numpy())
    prototypes = np.concatenate([own.to_numpy() for own in topics["prototypes"]])
    nearest = np.concatenate([((block - centre) @ prototypes.T).argmax(axis=1) for block in blocks(embeddings)])
    return pl.DataFrame({"message_id": embeddings["message_id"], "topic": owners[nearest]}, schema=ASSIGNED)


def inherit_ids(centroids: np.ndarray, centre: np.ndarray, previous: pl.DataFrame | None) -> np.ndarray:
    """An id for each centroid: that of the previous topic it continues, or else one above all the previous ids."""
    if previous is None or previous.is_empty() or previous["centroid"].to_numpy().shape[1] != len(centre):
        return np.arange(len(centroids))

    from scipy.optimize import linear_sum_assignment

    old_ids = previous["topic"].to_numpy()
    cosines = directions(centroids, centre) @ directions(previous["centroid"].to_numpy(), centre).T
    ids = np.full(len(centroids), -1)
    for new, old in zip(*linear_sum_assignment(np.maximum(cosines, SAME_TOPIC), maximize=True), strict=True):
        if cosines[new, old] > SAME_TOPIC:
            ids[new] = old_ids[old]
    ids[ids < 0] = old_ids.max() + 1 + np.arange((ids < 0).sum())
    return ids


def directions(vectors: np.ndarray, centre: np.ndarray | float = 0.0) -> np.ndarray:
    """Unit vectors from the centre. Uncentred, XLM-RoBERTa's vectors all point nearly the same way."""
    centred = vectors - centre
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)


def blocks(embeddings: pl.DataFrame) -> Iterator[np.ndarray]:
    """The vectors a block at a time, so that millions of them are never copied at once."""
    for block in embeddings.select("embedding").iter_slices(BLOCK):
        yield block["embedding"].to_numpy()
