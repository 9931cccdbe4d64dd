"""Simulated messages, and their cascades along the follow edges in continuous time."""

import heapq
from typing import NamedTuple

import numba
import numpy as np

from cassim.pipeline.simulate.population import Population, topic_weights

SHARER_PULL = 0.7  # adoptions that a typical sharer brings about
AUTHOR_PULL = 2.6  # and a typical author with as many followers
HUB = 8.0  # pull levels off at this many times the mean follower count
FATIGUE = 120.0  # the size at which a message has lost half of its appeal
MEDIAN_DELAY = 2700.0  # seconds
DELAY_SPREAD = 2.0  # standard deviation of its logarithm


class Messages(NamedTuple):
    posted: np.ndarray  # seconds since the start, ascending
    author: np.ndarray
    topic: np.ndarray
    appeal: np.ndarray
    delay: np.ndarray  # the median, in seconds


def draw_messages(
    count: int, people: Population, period: int, topic_effect: float, rng: np.random.Generator
) -> Messages:
    """Authors post in proportion to their following, once they have joined, on the topics that interest them."""
    posted = np.sort(rng.integers(period, size=count))
    by_arrival = np.argsort(people.joined, kind="stable")
    activity = np.cumsum(np.diff(people.offsets)[by_arrival] ** 1.25 + 0.01)  # even the unfollowed post
    present = np.searchsorted(people.joined[by_arrival], posted)
    author = by_arrival[np.searchsorted(activity, rng.random(count) * activity[present - 1])]
    topic = (people.interests[author].cumsum(axis=1)[:, :-1] < rng.random((count, 1))).sum(axis=1)
    # Topics also differ as a whole: those with more appeal take longer to spread.
    ranks = rng.permutation(np.linspace(-0.5, 0.5, people.interests.shape[1]))
    popularity = topic_weights(topic_effect * ranks[None])[0, topic]
    appeal = popularity * rng.lognormal(0, 0.6, count)
    return Messages(posted, author, topic, appeal, MEDIAN_DELAY * popularity * rng.lognormal(0, 0.3, count))


def spread(messages: Messages, people: Population, period: int, rng: np.random.Generator) -> np.ndarray:
    """Every share as a row of (message, user, second, parent), by message and then in time order."""
    following = np.diff(people.offsets) / max(len(people.followers) / len(people.joined), 1e-9)
    pull = following / (1 + following / HUB)
    return run_cascades(messages, people, pull, people.susceptibility.max(), period, rng)


@numba.njit(cache=True)
def trait_at(trait: np.ndarray, user: int, topic: int, elapsed: float) -> float:
    return (1 - elapsed) * trait[0, user, topic] + elapsed * trait[-1, user, topic]


@numba.njit(cache=True)
def run_cascades(
    messages: Messages, people: Population, pull: np.ndarray, ceiling: float, period: int, rng: np.random.Generator
) -> np.ndarray:
    """An adopter reaches each follower at a rate of appeal x influence x susceptibility; the first to arrive counts.

    Contacts are drawn at the `ceiling` of susceptibility and then thinned, so a hub costs no more than its pull.
    """
    shares = []
    last_adopted = np.full(len(pull), -1, np.int32)
    for message, topic in enumerate(messages.topic):
        appeal, size = messages.appeal[message], 0
        pending = [(messages.posted[message], messages.author[message], -1)]
        while pending:
            now, user, parent = heapq.heappop(pending)
            if last_adopted[user] == message or rng.random() * (1 + (size / FATIGUE) ** 2) > 1:
                continue
            last_adopted[user] = message
            size += 1
            if parent >= 0:
                shares.append((message, user, now, parent))
            rate = SHARER_PULL * np.sqrt(appeal) if parent >= 0 else AUTHOR_PULL * appeal
            rate *= pull[user] * trait_at(people.influence, user, topic, now / period)
            first, count = people.offsets[user], people.offsets[user + 1] - people.offsets[user]
            for _ in range(rng.poisson(rate * ceiling)):
                follower = np.int64(people.followers[first + int(rng.random() * count)])
                if rng.random() * ceiling < trait_at(people.susceptibility, follower, topic, now / period):
                    then = now + 1 + int(rng.lognormal(np.log(messages.delay[message]), DELAY_SPREAD))
                    if people.joined[follower] < now and then <= period:
                        heapq.heappush(pending, (then, follower, user))
    rows = np.empty((len(shares), 4), np.int64)
    for row, share in enumerate(shares):
        rows[row] = share
    return rows
