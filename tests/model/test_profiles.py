import numpy as np
from worlds import simulated_setting

from cassim.model.data.cascades import Cascades
from cassim.model.data.graph import build_graph
from cassim.model.data.profiles import build_profiles
from cassim.model.nn.pretraining import Snapshot, draw_samples, pretrain


def test_a_dated_snapshot_inherits_rows_and_a_fold_does_not():
    profiles = build_profiles(np.array([3, 1, 1]), np.array([1, 2, 0]), np.array([[30], [12], [10]]), np.arange(3))
    user, snapshot = np.array([1, 1, 1, 3, 3, 2, 0, 1]), np.array([0, 1, 2, 0, 2, 2, 2, -1])
    assert profiles.lookup(user, snapshot, inherit=True).ravel().tolist() == [10, 10, 12, 0, 30, 0, 0, 0]
    assert profiles.lookup(user, snapshot, inherit=False).ravel().tolist() == [10, 0, 12, 0, 0, 0, 0, 0]


def test_a_followee_is_active_only_if_earlier_and_over_an_edge_known_before_the_post():
    users = np.arange(4, dtype=np.int32)
    cascades = Cascades(
        np.array([100]), np.zeros((1, 0), np.float32), np.array([0, 4]), users, np.array([0, 5, 9, 20]), users * 0 - 1
    )
    # User 2 follows 0 and 3 from early on, and 1 only from after the post.
    graph = build_graph(np.full(3, 2, np.int32), np.array([0, 3, 1], np.int32), np.array([1, 1, 102]), 5)
    samples = draw_samples(cascades, Snapshot(np.ones(1, bool), graph), np.zeros(1, np.int32), np.arange(5), 5, 0)
    positive = samples.adopted == 1
    assert samples.user[positive].tolist() == [1, 2, 3]
    assert set(samples.user[~positive]) == {4}
    assert samples.active_followee.tolist() == [0]
    assert samples.user[np.diff(samples.ptr) > 0].tolist() == [2]


def test_a_snapshot_is_the_same_whatever_happens_after_it():
    world = simulated_setting().world
    end, users = int(world.profiles.ends[0]), world.history.users
    snapshots = [Snapshot(np.ones(len(world.fold), bool), world.graphs[0], end - world.task.profile_window, end)]
    whole, cut = (pretrain(each.history.cascades, snapshots, users, True, 0)[0] for each in (world, world.until(end)))
    assert np.array_equal(whole.key, cut.key) and np.array_equal(whole.vectors, cut.vectors)
    assert whole.vectors.any()
