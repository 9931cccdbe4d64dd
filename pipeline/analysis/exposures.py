"""Exposures: a followee adopted a message, over an edge already known, before the follower had."""

from typing import NamedTuple

import numba
import numpy as np

from cassim.model.data.graph import Adjacency
from cassim.pipeline.analysis.activity import Activity


class Links(NamedTuple):
    """Messages that both ends of an edge adopted, ordered by followee and then follower."""

    followee: np.ndarray
    follower: np.ndarray
    message: np.ndarray

    def where(self, rows: np.ndarray) -> "Links":
        return Links(*(column[rows] for column in self))


def find_links(activity: Activity, followers: Adjacency) -> tuple[Links, Links]:
    """The exposures that the follower went on to share, and the cases where the follower was no later."""
    *columns, was_later = common_messages(followers, activity.offsets(activity.user), activity.message, activity.time).T
    links = Links(*columns)
    return links.where(was_later == 1), links.where(was_later == 0)


@numba.njit(cache=True)
def common_messages(followers: Adjacency, offsets: np.ndarray, message: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Rows of (followee, follower, message, whether the follower was later).

    Each edge looks up the shorter history in the longer, so that a prolific hub costs little.
    """
    found = []
    for followee in range(len(offsets) - 1):
        for edge in range(followers.ptr[followee], followers.ptr[followee + 1]):
            follower = followers.user[edge]
            swapped = offsets[follower + 1] - offsets[follower] < offsets[followee + 1] - offsets[followee]
            short, long = (follower, followee) if swapped else (followee, follower)
            match, end = offsets[long], offsets[long + 1]
            for row in range(offsets[short], offsets[short + 1]):
                match += np.searchsorted(message[match:end], message[row])
                if match < end and message[match] == message[row]:
                    sent, taken = (time[match], time[row]) if swapped else (time[row], time[match])
                    if followers.known_at[edge] < sent:
                        found.append((np.int32(followee), np.int32(follower), message[row], np.int32(sent < taken)))
    rows = np.empty((len(found), 4), np.int32)
    for row, link in enumerate(found):
        rows[row] = link
    return rows


def count_exposures(activity: Activity, followers: Adjacency, too_late: Links) -> tuple[np.ndarray, np.ndarray]:
    """The exposures that each user gave and received, as (users, topics)."""
    offsets, topic = activity.offsets(activity.user), activity.topic[activity.message]
    given, received = count_deliveries(followers, offsets, topic, activity.time, len(activity.topic_ids))
    given -= activity.count_by_topic(too_late.followee, too_late.message)
    received -= activity.count_by_topic(too_late.follower, too_late.message)
    return given, received


@numba.njit(cache=True)
def count_deliveries(
    followers: Adjacency, offsets: np.ndarray, topic: np.ndarray, time: np.ndarray, topics: int
) -> np.ndarray:
    """For followees and for followers, as (users, topics): the followee's adoptions after each edge became known."""
    given, received = counts = np.zeros((2, len(offsets) - 1, topics), np.int64)
    for followee in range(len(offsets) - 1):
        rows = offsets[followee] + np.argsort(time[offsets[followee] : offsets[followee + 1]])
        times = time[rows]
        from_then = np.zeros((len(rows) + 1, topics), np.int64)
        for place in range(len(rows) - 1, -1, -1):
            for j in range(topics):
                from_then[place, j] = from_then[place + 1, j] + (topic[rows[place]] == j)
        for edge in range(followers.ptr[followee], followers.ptr[followee + 1]):
            place = np.searchsorted(times, followers.known_at[edge], side="right")
            for j in range(topics):
                given[followee, j] += from_then[place, j]
                received[followers.user[edge], j] += from_then[place, j]
    return counts
