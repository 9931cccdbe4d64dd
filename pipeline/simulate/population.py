"""The simulated users: who follows whom, when they joined, and their planted traits."""

from typing import NamedTuple

import numba
import numpy as np

FOLLOWER_TAIL = 1.5  # Pareto exponent of the follower counts
NEIGHBOUR_SHARE = 0.5  # of a user's followers come from their community
COMMUNITY = 100  # users, at least
FOUNDER = -1  # the joining time of those who were there before the start


class Population(NamedTuple):
    """User u's followers are `followers[offsets[u]:offsets[u + 1]]`.

    A trait has the shape (dates, users, topics): its value at the start, then, if it drifts, at the end.
    """

    offsets: np.ndarray
    followers: np.ndarray
    joined: np.ndarray  # seconds since the start
    interests: np.ndarray  # (users, topics): how a user's own posts divide among the topics
    susceptibility: np.ndarray
    influence: np.ndarray


def draw_population(
    users: int,
    topics: int,
    period: int,
    *,
    mean_follows: float,
    topic_effect: float,
    drift: float,
    arrivals: float,
    rng: np.random.Generator,
) -> Population:
    offsets = np.concatenate([[0], np.cumsum(follower_counts(users, mean_follows, rng))])
    ring = rng.permutation(users).astype(np.int32)
    followers = draw_followers(offsets, ring, rng.permutation(users).astype(np.int32), rng)
    joined = np.full(users, FOUNDER, np.int32)
    newcomers = rng.choice(users, int(arrivals * users), replace=False)
    joined[newcomers] = rng.integers(period, size=len(newcomers))
    taste, standing = rng.standard_normal((2, users, topics), np.float32)
    traits = [
        draw_trait(1.8 * topic_effect, taste, drift, rng),
        draw_trait(0.7 * topic_effect, 0.6 * taste + 0.8 * standing, drift, rng),  # correlated with taste by 0.6
    ]
    return Population(offsets, followers, joined, topic_weights(1.8 * taste) / topics, *traits)


def follower_counts(users: int, mean: float, rng: np.random.Generator) -> np.ndarray:
    """Pareto counts with the given mean, none above half of the users."""
    popularity = rng.permutation(((np.arange(users) + 0.5) / users) ** (-1 / FOLLOWER_TAIL) - 0.8)
    most = users // 2
    for _ in range(20):  # what the cap takes from the hubs goes to the others
        popularity = np.minimum(popularity * mean / popularity.mean(), most)
    return (popularity + rng.random(users)).astype(np.int64)


@numba.njit(cache=True)
def draw_followers(offsets: np.ndarray, ring: np.ndarray, keenest: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Distinct followers for everyone: neighbours on a ring, or anyone, the keenest followers most often."""
    users = len(ring)
    followers = np.empty(offsets[-1], np.int32)
    last_followed = np.full(users, -1, np.int32)
    for place, user in enumerate(ring):
        last_followed[user] = user
        edge, end = offsets[user], offsets[user + 1]
        community = max(COMMUNITY, 2 * (end - edge))
        while edge < end:
            if rng.random() < NEIGHBOUR_SHARE:
                follower = ring[(place + int((rng.random() - 0.5) * community)) % users]
            else:
                follower = keenest[int(users * rng.random() ** 1.5)]
            if last_followed[follower] != user:
                last_followed[follower] = user
                followers[edge] = follower
                edge += 1
    return followers


def topic_weights(scores: np.ndarray) -> np.ndarray:
    """Positive weights whose mean over each user's topics is 1."""
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.mean(axis=1, keepdims=True)


def draw_trait(strength: float, scores: np.ndarray, drift: float, rng: np.random.Generator) -> np.ndarray:
    """Each user's own level times their topic weights; `drift` of it gives way to a fresh draw by the end."""

    def draw(scores: np.ndarray) -> np.ndarray:
        level = rng.lognormal(-0.18, 0.6, (len(scores), 1)).clip(max=4).astype(np.float32)  # about 1 on average
        return level * topic_weights(strength * scores)

    first = draw(scores)
    if not drift:
        return first[None]
    return np.stack([first, (1 - drift) * first + drift * draw(rng.standard_normal(scores.shape, np.float32))])
