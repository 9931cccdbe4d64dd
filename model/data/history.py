"""All known adoptions, indexed by message, by user and by time."""

from typing import NamedTuple

import numpy as np
from numba import njit

from cassim.model.data.cascades import Cascades
from cassim.model.data.ragged import Array, group, row_of, stop_at

RECENT_ADOPTIONS = 256  # evidence about a user comes from at most this many adoptions


class History(NamedTuple):
    cascades: Cascades  # sorted by posted_at; a hidden message has no adopters
    message: Array  # int32 [adoptions]
    timeline: Array  # int64 [adoptions]: the adoptions in order of time
    timeline_time: Array
    user_ptr: Array  # int64 [users + 1]
    user_adoption: Array  # int64 [adoptions]: each user's adoptions in order of time
    user_time: Array
    user_message: Array

    @property
    def users(self) -> int:
        return len(self.user_ptr) - 1


def index_history(cascades: Cascades, users: int) -> History:
    message = row_of(cascades.ptr)
    time = cascades.posted_at[message] + cascades.delay
    timeline = np.argsort(time, kind="stable")
    user_ptr, by_user = group(cascades.user[timeline], timeline, users)
    return History(cascades, message, timeline, time[timeline], user_ptr, by_user, time[by_user], message[by_user])


@njit(cache=True, nogil=True, inline="always")
def known_adoptions(user_ptr: Array, user_time: Array, user: int, until: int) -> tuple[int, int]:
    """The range of a user's adoptions up to `until`. It may include the forecast message, which callers skip."""
    if user >= len(user_ptr) - 1:
        return 0, 0
    return user_ptr[user], stop_at(user_time, user_ptr[user], user_ptr[user + 1], until)


@njit(cache=True, nogil=True, inline="always")
def recent_adoptions(
    user_ptr: Array, user_time: Array, user_message: Array, user: int, until: int, own: int
) -> tuple[int, int]:
    """A range that holds the user's latest known adoptions: equally many, whether or not `own` is among them."""
    first, stop = known_adoptions(user_ptr, user_time, user, until)
    start = max(first, stop - RECENT_ADOPTIONS)
    if start > first:
        for i in range(start, stop):
            if user_message[i] == own:
                return start - 1, stop
    return start, stop
