"""Exposures: a followee adopted a message, over an edge already known, before the follower had."""

from typing import NamedTuple

import numba
import numpy as np
from scipy import sparse

from cassim.pipeline.analysis.activity import Activity


class Links(NamedTuple):
    """Messages that both ends of an edge adopted, ordered by followee and then follower."""

    followee: np.ndarray
    follower: np.ndarray
    message: np.ndarray

    def where(self, rows: np.ndarray) -> "Links":
        return Links(*(column[rows] for column in self))


def find_links(activity: Activity, followers: sparse.csr_array) -> tuple[Links, Links]:
    """The exposures that the follower went on to share, and the cases where the follower was no later."""
    offsets = activity.offsets(activity.user)
    rows = common_messages(
        followers.indptr, followers.indices, followers.data, offsets, activity.message, activity.time
    )
    links, passed_on = Links(*rows.T[:3]), rows[:, 3] == 1
    return links.where(passed_on), links.where(~passed_on)


@numba.njit(cache=True)
def common_messages(
    edge_offsets: np.ndarray,
    followers: np.ndarray,
    known: np.ndarray,
    offsets: np.ndarray,
    message: np.ndarray,
    time: np.ndarray,
) -> np.ndarray:
    """Rows of (followee, follower, message, whether the follower was later).

    Each edge looks up the shorter history in the longer, so that a prolific hub costs little.
    """
    found = []
    for followee in range(len(offsets) - 1):
        for edge in range(edge_offsets[followee], edge_offsets[followee + 1]):
            follower = followers[edge]
            swapped = offsets[follower + 1] - offsets[follower] < offsets[followee + 1] - offsets[followee]
            short, long = (follower, followee) if swapped else (followee, follower)
            match, end = offsets[long], offsets[long + 1]
            for row in range(offsets[short], offsets[short + 1]):
                match += np.searchsorted(message[match:end], message[row])
                if match < end and message[match] == message[row]:
                    sent, taken = (time[match], time[row]) if swapped else (time[row], time[match])
                    if known[edge] < sent:
                        found.append((np.int32(followee), np.int32(follower), message[row], np.int32(sent < taken)))
    rows = np.empty((len(found), 4), np.int32)
    for row, link in enumerate(found):
        rows[row] = link
    return rows


def count_exposures(activity: Activity, followers: sparse.csr_array, too_late: Links) -> tuple[np.ndarray, np.ndarray]:
    """The exposures that each user gave and received, as (users, topics)."""
    given, received = np.zeros((2, len(activity.user_ids), len(activity.topic_ids)), np.int64)
    offsets, topic = activity.offsets(activity.user), activity.topic[activity.message]
    add_deliveries(followers.indptr, followers.indices, followers.data, offsets, topic, activity.time, given, received)
    given -= activity.count_by_topic(too_late.followee, too_late.message)
    received -= activity.count_by_topic(too_late.follower, too_late.message)
    return given, received


@numba.njit(cache=True)
def add_deliveries(
    edge_offsets: np.ndarray,
    followers: np.ndarray,
    known: np.ndarray,
    offsets: np.ndarray,
    topic: np.ndarray,
    time: np.ndarray,
    given: np.ndarray,
    received: np.ndarray,
) -> None:
    """Add to both ends of each edge what the followee adopted after the edge became known."""
    topics = given.shape[1]
    for followee in range(len(offsets) - 1):
        rows = offsets[followee] + np.argsort(time[offsets[followee] : offsets[followee + 1]])
        times = time[rows]
        from_then = np.zeros((len(rows) + 1, topics), np.int64)
        for place in range(len(rows) - 1, -1, -1):
            for j in range(topics):
                from_then[place, j] = from_then[place + 1, j] + (topic[rows[place]] == j)
        for edge in range(edge_offsets[followee], edge_offsets[followee + 1]):
            place = np.searchsorted(times, known[edge], side="right")
            for j in range(topics):
                given[followee, j] += from_then[place, j]
                received[followers[edge], j] += from_then[place, j]
