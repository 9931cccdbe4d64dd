import numpy as np

from cassim.model.data.cascades import Cascades, pair_keys
from cassim.model.data.erasure import erase, written_by
from cassim.model.data.graph import build_graph
from cassim.model.data.history import index_history
from cassim.model.data.profiles import build_profiles
from cassim.model.data.world import Task, World


def test_erasing_by_hand():
    # Message 0 goes 0 -> 1 -> 2 -> 3, message 1 goes 1 -> 3, and message 2 goes 3 -> 0 -> 2.
    user, parent = np.array([0, 1, 2, 3, 1, 3, 3, 0, 2], np.int32), np.array([-1, 0, 1, 2, -1, 0, -1, 0, 1], np.int32)
    delay = np.array([0, 1, 2, 3, 0, 1, 0, 1, 2])
    cascades = Cascades(
        np.array([10, 20, 30]), np.ones((3, 2), np.float32), np.array([0, 4, 6, 9]), user, delay, parent
    )
    graph = build_graph(np.array([1, 2, 3, 3], np.int32), np.array([0, 1, 1, 2], np.int32), np.arange(4), 4)
    profiles = build_profiles(np.arange(4), np.zeros(4, int), np.arange(4)[:, None], np.zeros(1))
    world = World(Task(1, 9, 99, 9, 1, False, False), index_history(cascades, 4), (graph,), profiles, np.zeros(3))
    users = np.arange(4) == 1
    assert written_by(world, users).tolist() == [False, True, False]

    left = erase(world, users, written_by(world, users), pair_keys(np.array([2]), np.array([0])))

    kept = left.history.cascades
    assert kept.ptr.tolist() == [0, 3, 3, 5]
    assert kept.user.tolist() == [0, 2, 3, 3, 2]
    assert kept.delay.tolist() == [0, 2, 3, 0, 2]
    assert kept.parent.tolist() == [-1, -1, 1, -1, -1]
    assert kept.text.tolist() == [[1, 1], [0, 0], [1, 1]]
    assert np.diff(left.history.user_ptr).tolist() == [1, 0, 2, 2]
    assert [each.tolist() for each in left.graphs[0].followees] == [[0, 0, 0, 0, 1], [2], [3]]
    assert [each.tolist() for each in left.graphs[0].followers] == [[0, 0, 0, 1, 1], [3], [3]]
    assert left.profiles.user.tolist() == left.profiles.vectors[:, 0].tolist() == [0, 2, 3]
