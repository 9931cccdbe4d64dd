"""The social graph as CSR arrays, readable as it stood at any time."""

from typing import NamedTuple

import numpy as np
from numba import njit

from cassim.model.data.ragged import Array, group, stop_at


class Adjacency(NamedTuple):
    """Each user's neighbours, oldest edge first."""

    ptr: Array  # int64 [users + 1]
    user: Array  # int32 [edges]
    known_at: Array  # int64 [edges], or empty where no edge has a date


class Graph(NamedTuple):
    followees: Adjacency
    followers: Adjacency


def build_graph(follower: Array, followee: Array, known_at: Array | None, users: int) -> Graph:
    """From distinct edges sorted by (known_at, follower, followee)."""

    def adjacency(source: Array, target: Array) -> Adjacency:
        dates = np.empty(0, np.int64) if known_at is None else group(source, known_at, users)[1]
        ptr, neighbours = group(source, target, users)
        return Adjacency(ptr, neighbours, dates)

    return Graph(adjacency(follower, followee), adjacency(followee, follower))


@njit(cache=True, nogil=True, inline="always")
def known_edges(ptr: Array, known_at: Array, user: int, until: int) -> tuple[int, int]:
    """The range of a user's edges that were known by `until`. A stranger has none."""
    if user >= len(ptr) - 1:
        return 0, 0
    if len(known_at) == 0:
        return ptr[user], ptr[user + 1]
    return ptr[user], stop_at(known_at, ptr[user], ptr[user + 1], until)
