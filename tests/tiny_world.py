"""Worlds small enough to work out by hand. Times are plain numbers: the observation is 60, the horizon 600."""

import numpy as np

from cassim.model.data.cascades import Cascades
from cassim.model.data.graph import build_graph
from cassim.model.data.history import index_history
from cassim.model.data.profiles import PROFILE_WIDTH, build_profiles
from cassim.model.data.ragged import to_ptr
from cassim.model.data.world import Task, World


def tiny_world(cascades, follows=(), users=12, end=100_000, derived_graph=False):
    """`cascades` maps a post's time to its (user, delay) pairs; `follows` holds (time, follower, followee)."""
    user, delay = np.array([adoption for cascade in cascades.values() for adoption in cascade]).T.copy()
    ptr, text = to_ptr(np.array([len(each) for each in cascades.values()])), np.zeros((len(cascades), 1), np.float32)
    arrays = Cascades(
        np.array(list(cascades)), text, ptr, user.astype(np.int32), delay, np.full(len(user), -1, np.int32)
    )
    known_at, follower, followee = np.array(sorted(follows), np.int64).reshape(-1, 3).T.copy()
    graph = build_graph(follower.astype(np.int32), followee.astype(np.int32), known_at, users)
    nobody = np.empty(0, np.int32)
    profiles = build_profiles(nobody, nobody, np.empty((0, 3 * PROFILE_WIDTH)), np.array([0]))
    task = Task(60, 600, end, 1000, 1, retrospective=False, derived_graph=derived_graph)
    return World(task, index_history(arrays, users), (graph,), profiles, np.zeros(len(cascades), np.int8))


def cases_of(world, *messages):
    return world.examples(np.array(messages or range(len(world.fold)))).cases
