"""Users' pretrained vectors (preference p, susceptibility r, influence h), in snapshots."""

from typing import NamedTuple

import numpy as np

from cassim.model.data.cascades import pair_keys
from cassim.model.data.ragged import Array

PROFILE_WIDTH = 16


class Profiles(NamedTuple):
    """A dated snapshot holds only the users that it changed; the others keep their earlier rows.

    The snapshots of a retrospective task are folds instead: each stands alone.
    """

    key: Array  # int64 [rows], sorted: (user, snapshot)
    vectors: Array  # float16 [rows, 3 * PROFILE_WIDTH]
    ends: Array  # int64 [snapshots]: the time of the latest event that each may have seen

    @property
    def user(self) -> Array:
        return (self.key >> 32).astype(np.int32)

    @property
    def snapshot(self) -> Array:
        return self.key.astype(np.int32)

    def lookup(self, user: Array, snapshot: Array, inherit: bool) -> Array:
        """Each user's vectors in a snapshot: zeros for one without history."""
        found = np.zeros((len(user), self.vectors.shape[1]), self.vectors.dtype)
        if len(self.key):
            wanted = pair_keys(user, snapshot)
            row = np.searchsorted(self.key, wanted, side="right") - 1
            exists = (row >= 0) & ((self.key[row] >> 32 == user) if inherit else (self.key[row] == wanted))
            found[exists] = self.vectors[row[exists]]
        return found


def build_profiles(user: Array, snapshot: Array, vectors: Array, ends: Array) -> Profiles:
    key = pair_keys(user, snapshot)
    order = np.argsort(key)
    return Profiles(key[order], vectors[order].astype(np.float16), ends.astype(np.int64))
