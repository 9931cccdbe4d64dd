"""Each case's adopters and the edges around them, as of its time. Arrays are [cases, adopters], padded with -1."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import njit

from cassim.model.data.cascades import Cases
from cassim.model.data.graph import Adjacency, known_edges
from cassim.model.data.ragged import Array, stops_at
from cassim.model.data.world import World
from cassim.model.features.user_features import FOLLOWEES_SCANNED

TIME_BINS = 6


def pad(values: Array, starts: Array, stops: Array) -> Array:
    """The ranges of `values` as the rows of one array."""
    position = starts[..., None] + np.arange(max((stops - starts).max(), 1))
    inside = position < stops[..., None]
    padded = np.full(position.shape, -1, np.int64)
    padded[inside] = values[position[inside]]
    return padded


def edge_ranges(world: World, cases: Cases, case: Array, user: Array, side: str) -> Iterator[tuple]:
    """For each graph in use: which (case, user) pairs read it, its `side`, and the ranges of edges that they see."""
    visibility = world.visibility(cases)
    for graph, readers in world.graphs_in_use(visibility):
        edges: Adjacency = getattr(graph, side)
        pairs = readers[case] & (user >= 0) & (user < world.history.users)
        users, until = user[pairs].astype(np.int64), visibility.edges_until[case[pairs]]
        stops = stops_at(edges.known_at, edges.ptr, users, until) if len(edges.known_at) else edges.ptr[users + 1]
        yield pairs, edges, edges.ptr[users], stops


def case_of(user: Array) -> Array:
    return np.broadcast_to(np.arange(len(user))[:, None], user.shape)


def follower_counts(world: World, cases: Cases, case: Array, user: Array) -> Array:
    counts = np.zeros(user.shape, np.int64)
    for pairs, _, starts, stops in edge_ranges(world, cases, case, user, "followers"):
        counts[pairs] = stops - starts
    return counts


def neighbours(world: World, cases: Cases, user: Array, side: str, limit: int) -> Array:
    """Each user's latest `followers` or `followees`: [cases, adopters, limit]."""
    found = np.full((*user.shape, limit), -1, np.int32)
    for pairs, edges, starts, stops in edge_ranges(world, cases, case_of(user), user, side):
        if pairs.any():
            latest = pad(edges.user, np.maximum(starts, stops - limit), stops)
            found[pairs, : latest.shape[1]] = latest
    return found


def follows_among(world: World, cases: Cases, user: Array) -> Array:
    """[case, v, u] is whether v follows u."""
    visibility = world.visibility(cases)
    follows = np.zeros((*user.shape, user.shape[1]), bool)
    for graph, readers in world.graphs_in_use(visibility):
        follows[readers] = match_edges(*graph.followees, user[readers], visibility.edges_until[readers])
    return follows


@njit(cache=True, nogil=True)
def match_edges(ptr: Array, followee: Array, known_at: Array, user: Array, until: Array) -> Array:
    follows = np.zeros((len(user), user.shape[1], user.shape[1]), np.bool_)
    place = np.zeros(len(ptr) - 1, np.int32)  # a user's position in the case, plus one
    for case in range(len(user)):
        known = [v for v in range(user.shape[1]) if 0 <= user[case, v] < len(place)]
        for v in known:
            place[user[case, v]] = v + 1
        for v in known:
            start, stop = known_edges(ptr, known_at, user[case, v], until[case])
            for i in range(max(start, stop - FOLLOWEES_SCANNED), stop):
                if place[followee[i]] > 0:
                    follows[case, v, place[followee[i]] - 1] = True
        for v in known:
            place[user[case, v]] = 0
    return follows


class EarlyGraph(NamedTuple):
    user: Array
    progress: Array  # when they came, as a share of the age
    parent: Array  # a position; -1 for the author
    follows: Array  # [cases, adopters, adopters]

    @property
    def present(self) -> Array:
        return self.user >= 0

    @property
    def tree(self) -> Array:
        """[case, v, u] is whether v shared from u."""
        return self.parent[:, :, None] == np.arange(self.user.shape[1])

    @property
    def time_bin(self) -> Array:
        return np.minimum(self.progress * TIME_BINS, TIME_BINS - 1).astype(np.int64)

    @property
    def arrived(self) -> Array:
        """[case, time bin, v] is whether v had come by the end of the bin."""
        return (self.time_bin[:, None] <= np.arange(TIME_BINS)[:, None]) & self.present[:, None]


def early_graph(world: World, cases: Cases, limit: int) -> EarlyGraph:
    """The first `limit` adopters. One without a parent gets their latest followee among these, or else the author."""
    early = cases.early
    starts, stops = early.ptr[:-1], early.ptr[:-1] + np.minimum(cases.observed, limit)
    user, delay, parent = (pad(values, starts, stops) for values in (early.user, early.delay, early.parent))
    follows, position = follows_among(world, cases, user), np.arange(user.shape[1], dtype=np.int16)
    imputed = (np.tril(follows, -1) * position).max(2)
    parent = np.where((parent >= 0) & (parent < position), parent, imputed)
    progress = (np.maximum(delay, 0) / np.maximum(cases.age, 1)[:, None]).astype(np.float32)
    return EarlyGraph(user, progress, np.where((user >= 0) & (position > 0), parent, -1), follows)


def depths(parent: Array) -> Array:
    """The number of shares between the author and each adopter."""
    depth, rows = np.zeros_like(parent), np.arange(len(parent))
    for v in range(1, parent.shape[1]):
        depth[:, v] = np.where(parent[:, v] >= 0, depth[rows, parent[:, v]] + 1, 0)
    return depth
