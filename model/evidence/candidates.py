"""Choosing the users who are likeliest to adopt next: by edges, by related messages and by activity.

Each of these sources spreads a fixed total weight over the users that it reaches, and the heaviest users are chosen.
Every scan is capped, so the cost depends on the early adopters and not on the graph or on a hub's degree.
"""

import numpy as np
from numba import njit

from cassim.model.evidence import related
from cassim.model.evidence.related import fade, like_texts, strongest
from cassim.model.evidence.scan import Scene
from cassim.model.graph import known_edges
from cassim.model.history import recent_adoptions
from cassim.model.ragged import Array, stop_at

FOLLOWERS_SCANNED = 1024  # per user
SECOND_HOP_USERS = 32
MESSAGES_SCANNED = 96
ADOPTERS_SCANNED = 512  # per message
EVENTS_SCANNED = 8192  # on either side of the forecast's time

FIRST_HOP, SECOND_HOP, LIKE_ADOPTERS, LIKE_TEXTS, ACTIVITY = range(5)
SOURCE_WEIGHTS = np.array([0.6, 0.15, 3.0, 0.3, 1.2])
SOURCES = len(SOURCE_WEIGHTS)


def new_tally(users: int) -> tuple[Array, Array, Array, Array]:
    """Scratch space: each user's place in the tally plus one, the tallied users, their weights and their count."""
    return (
        np.zeros(users, np.int32),
        np.empty(users, np.int32),
        np.empty((users, SOURCES), np.float32),
        np.zeros(1, np.int64),
    )


@njit(cache=True, nogil=True)
def add(tally: tuple[Array, Array, Array, Array], users: Array, source: int, weight: float) -> None:
    place, tallied, weights, count = tally
    for user in users:
        if place[user] == 0:
            tallied[count[0]] = user
            weights[count[0]] = 0
            count[0] += 1
            place[user] = count[0]
        weights[place[user] - 1, source] += weight


@njit(cache=True, nogil=True)
def push_to_followers(scene: Scene, case: int, tally: tuple, user: int, source: int, weight: float) -> None:
    followers = scene.graph.followers
    start, stop = known_edges(followers.ptr, followers.known_at, user, scene.sight.edges_until[case])
    scanned = followers.user[max(start, stop - FOLLOWERS_SCANNED) : stop]
    add(tally, scanned, source, weight / (1 + stop - start) ** 0.25)


@njit(cache=True, nogil=True)
def push_to_adopters(scene: Scene, case: int, tally: tuple, messages: Array, weights: Array, source: int) -> None:
    cascades = scene.history.cascades
    until, now = scene.sight.history_until[case], scene.sight.now[case]
    for i in range(len(messages)):
        weights[i] *= 0.05 + fade(now - cascades.posted_at[messages[i]], 4.0 * scene.horizon)
    for i in strongest(weights, MESSAGES_SCANNED):
        message = messages[i]
        start = cascades.ptr[message]
        stop = stop_at(cascades.delay, start, cascades.ptr[message + 1], until - cascades.posted_at[message])
        add(tally, cascades.user[max(start, stop - ADOPTERS_SCANNED) : stop], source, weights[i])


@njit(cache=True, nogil=True)
def push_to_active(scene: Scene, case: int, tally: tuple) -> None:
    history = scene.history
    timeline, times, message, user = history.timeline, history.timeline_time, history.message, history.cascades.user
    own, now = scene.cases.message[case], scene.sight.now[case]
    middle = stop_at(times, 0, len(times), now)
    visible = stop_at(times, middle, len(times), scene.sight.history_until[case])
    active = np.empty(EVENTS_SCANNED, np.int32)
    for start, stop, step in ((middle - 1, -1, -1), (middle, visible, 1)):
        count = 0
        for i in range(start, stop, step):
            if message[timeline[i]] != own:
                active[count] = user[timeline[i]]
                count += 1
                if count == EVENTS_SCANNED:
                    break
        add(tally, active[:count], ACTIVITY, 1.0)


@njit(cache=True, nogil=True)
def other_adoptions(scene: Scene, case: int, users: Array) -> Array:
    """How many other messages each user is known to have adopted, up to the cap on recent adoptions."""
    user_ptr, user_time, user_message = scene.history.user_ptr, scene.history.user_time, scene.history.user_message
    own, until = scene.cases.message[case], scene.sight.history_until[case]
    counts = np.zeros(len(users))
    for k in range(len(users)):
        start, stop = recent_adoptions(user_ptr, user_time, user_message, users[k], until, own)
        count = 0
        for i in range(start, stop):
            count += user_message[i] != own
        counts[k] = count
    return counts


@njit(cache=True, nogil=True)
def fill_up(scene: Scene, case: int, tally: tuple, wanted: int) -> None:
    """Tally further known users, in index order, until there are `wanted`."""
    place, count = tally[0], tally[3]
    until = scene.sight.edges_until[case]
    one = np.empty(1, np.int32)
    for user in range(len(place)):
        if count[0] >= wanted:
            return
        if place[user] == 0:
            one[0] = user
            known = other_adoptions(scene, case, one)[0] > 0
            for edges in (scene.graph.followees, scene.graph.followers):
                start, stop = known_edges(edges.ptr, edges.known_at, user, until)
                known |= stop > start
            if known:
                add(tally, one, ACTIVITY, 1e-3)


@njit(cache=True, nogil=True)
def choose(scene: Scene, case: int, messages: Array, likeness: Array, tally: tuple, budget: int) -> tuple[Array, Array]:
    """The case's candidates, likeliest first, and each source's share of weight on each."""
    place, tallied, weights, count = tally
    early = scene.cases.early
    adopters = early.user[early.ptr[case] : early.ptr[case + 1]]
    known_adopters = adopters[adopters < len(place)]
    add(tally, known_adopters, ACTIVITY, 0.0)
    first = count[0]  # the early adopters take the first places, and are never chosen

    for user in known_adopters:
        push_to_followers(scene, case, tally, user, FIRST_HOP, 1.0)
    exposed = slice(first, count[0])
    weights[exposed, FIRST_HOP] *= np.sqrt(0.25 + other_adoptions(scene, case, tallied[exposed]))
    for i in strongest(weights[exposed, FIRST_HOP].astype(np.float64), SECOND_HOP_USERS):
        push_to_followers(scene, case, tally, tallied[first + i], SECOND_HOP, np.float64(weights[first + i, FIRST_HOP]))

    alike = np.empty(len(messages))
    for i in range(len(messages)):
        alike[i] = likeness[messages[i], related.COSINE] ** 2 * (1 + likeness[messages[i], related.SAME_AUTHOR])
    push_to_adopters(scene, case, tally, messages, alike, LIKE_ADOPTERS)
    texts, cosines = like_texts(scene, case, MESSAGES_SCANNED // 2)
    push_to_adopters(scene, case, tally, texts, cosines**4, LIKE_TEXTS)
    push_to_active(scene, case, tally)
    fill_up(scene, case, tally, first + budget)

    shares = weights[first : count[0]]
    score = np.zeros(len(shares))
    for source in range(SOURCES):
        total = 1e-12
        for i in range(len(shares)):
            total += shares[i, source]
        for i in range(len(shares)):
            shares[i, source] /= total
            score[i] += SOURCE_WEIGHTS[source] * shares[i, source]
    best = strongest(score, budget)
    for user in tallied[: count[0]]:
        place[user] = 0
    count[0] = 0
    return tallied[first + best], shares[best]
