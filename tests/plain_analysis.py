"""SP@K and IP@K in plain Python, and the analysis's input from a simulation: for its tests and its benchmark."""

from collections import Counter, defaultdict
from itertools import combinations
from math import hypot
from statistics import fmean

import polars as pl


def plain_patterns(posts, shares, message_topics, users, edges, k, min_shares=5):
    """{(user, measure): value} straight from the paper's definitions, for the observed topics only."""
    topic = dict(message_topics.select("message_id", "topic").iter_rows())
    adopted, shared = defaultdict(dict), defaultdict(Counter)
    for message, author, time in posts.select("message_id", "author_id", "posted_at").iter_rows():
        adopted[author][message] = time
    for message, user, time in shares.select("message_id", "user_id", "shared_at").iter_rows():
        adopted[user][message] = time
        shared[user][topic[message]] += 1
    names, vectors = users["user_id"].to_list(), defaultdict(Counter)
    for follower, followee, known in edges.select("follower", "followee", "known_at").collect().iter_rows():
        follower, followee = names[follower], names[followee]
        for message in adopted[follower].keys() & adopted[followee].keys():
            sent = adopted[followee][message]
            if sent < adopted[follower][message] and (known is None or known < sent):
                vectors[follower, "SP", topic[message]][followee] += 1
                vectors[followee, "IP", topic[message]][follower] += 1
    values = {}
    for user, counts in shared.items():
        favourites = sorted(counts, key=lambda j: (-counts[j], j))[:k]
        for name in ("SP", "IP"):
            own = [vectors[user, name, j] for j in favourites if vectors[user, name, j]]
            if counts.total() > min_shares and len(own) > 1:
                values[user, name] = fmean(
                    sum(a[n] * b[n] for n in a) / hypot(*a.values()) / hypot(*b.values())
                    for a, b in combinations(own, 2)
                )
    return values


def inputs(simulation):
    """The five tables that the analysis takes, with the planted topics."""
    users = simulation.user_ids.to_frame()
    first = int(simulation.user_ids[0])
    edges = simulation.follows.select(
        follower=pl.col("follower_id").cast(pl.Int32) - first,
        followee=pl.col("followee_id").cast(pl.Int32) - first,
        known_at="followed_at",
    )
    return simulation.posts, simulation.shares, simulation.message_truth.select("message_id", "topic"), users, edges
