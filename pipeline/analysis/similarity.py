"""The inner loops of SP@K and IP@K: mean cosines between a user's count vectors, one vector to a topic.

Each returns (users, len(ks)) arrays: the mean cosine, NaN without a usable pair, and the pairs used.
"""

from typing import NamedTuple

import numba
import numpy as np

from cassim.model.data.graph import Adjacency


class Measured(NamedTuple):
    users: np.ndarray
    favourites: np.ndarray  # from `favourite_topics`
    ks: np.ndarray


@numba.njit(cache=True, nogil=True)
def favourite_topics(
    users: np.ndarray, offsets: np.ndarray, message: np.ndarray, topic: np.ndarray, topics: int, most: int
) -> np.ndarray:
    """Each user's `most` most shared topics, the lower number first in a tie, padded with -1."""
    favourites = np.full((len(users), most), -1, np.int32)
    counts = np.zeros(topics, np.int64)
    for row, user in enumerate(users):
        counts[:] = 0
        for share in range(offsets[user], offsets[user + 1]):
            counts[topic[message[share]]] += 1
        for rank in range(most):
            best = counts.argmax()
            if counts[best]:
                favourites[row, rank] = best
                counts[best] = 0
    return favourites


@numba.njit(cache=True, nogil=True, inline="always")
def store_mean_cosines(products: np.ndarray, ks: np.ndarray, row: int, means: np.ndarray, pairs: np.ndarray) -> None:
    """From the vectors' dot products, of which only the lower triangle is read."""
    for column, k in enumerate(ks):
        total, used = 0.0, 0
        for i in range(min(k, len(products))):
            for j in range(i):
                if products[i, i] and products[j, j]:
                    total += products[i, j] / np.sqrt(products[i, i] * products[j, j])
                    used += 1
        means[row, column] = total / used if used else np.nan
        pairs[row, column] = used


@numba.njit(cache=True, nogil=True, inline="always")
def add_products(products: np.ndarray, counts: np.ndarray) -> None:
    """Add one neighbour's counts to the dot products."""
    for i in range(len(products)):
        for j in range(i + 1):
            products[i, j] += counts[i] * counts[j]


@numba.njit(cache=True, nogil=True)
def counted_patterns(
    measured: Measured, links: tuple[np.ndarray, ...], topic: np.ndarray, topics: int
) -> tuple[np.ndarray, np.ndarray]:
    """The vectors count a user's links, which are grouped by neighbour."""
    (users, favourites, ks), (offsets, neighbour, message) = measured, links
    most = favourites.shape[1]
    means, pairs = np.empty((len(users), len(ks))), np.empty((len(users), len(ks)), np.int32)
    products, counts = np.zeros((most, most)), np.zeros(most + 1)  # the last count takes every other topic
    rank_of = np.empty(topics + 1, np.int64)  # the last place takes the padding
    for row, user in enumerate(users):
        products[:] = 0
        rank_of[:] = most
        for rank in range(most):
            rank_of[favourites[row, rank]] = rank
        end = offsets[user + 1]
        for link in range(offsets[user], end):
            counts[rank_of[topic[message[link]]]] += 1
            if link + 1 == end or neighbour[link + 1] != neighbour[link]:
                add_products(products, counts)
                counts[:] = 0
        store_mean_cosines(products, ks, row, means, pairs)
    return means, pairs


@numba.njit(cache=True, nogil=True)
def uniform_patterns(
    measured: Measured, edges: Adjacency, end: int, adoptions: np.ndarray, is_followee: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The paper's null: each edge from before `end` counts uniformly from 0 to the followee's adoptions on a topic."""
    (users, favourites, ks), (offsets, neighbour, known_at) = measured, edges
    most = favourites.shape[1]
    means, pairs = np.empty((len(users), len(ks))), np.empty((len(users), len(ks)), np.int32)
    products, counts = np.zeros((most, most)), np.zeros(most)
    for row, user in enumerate(users):
        products[:] = 0
        for edge in range(offsets[user], offsets[user + 1]):
            if known_at[edge] < end:
                followee = user if is_followee else neighbour[edge]
                for rank in range(most):
                    topic = favourites[row, rank]
                    limit = adoptions[followee, topic] if topic >= 0 else 0
                    counts[rank] = int(rng.random() * (limit + 1)) if limit else 0
                add_products(products, counts)
        store_mean_cosines(products, ks, row, means, pairs)
    return means, pairs
