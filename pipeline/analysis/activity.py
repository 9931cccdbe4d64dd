"""The tables of the analysis as arrays: who adopted what and when, and who follows whom."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from cassim.model.data.graph import Adjacency
from cassim.model.data.ragged import to_ptr

ALWAYS = np.iinfo(np.int64).min  # when an undated edge became known


@dataclass(frozen=True)
class Activity:
    """Messages that have a topic, and their adoptions (posts and shares). Times are epoch microseconds."""

    user_ids: pl.Series  # of those who adopted anything
    user_numbers: np.ndarray  # their rows in the `users` table
    topic_ids: np.ndarray
    # One value to a message, ordered by author and then time.
    author: np.ndarray  # -1 if unknown
    posted: np.ndarray
    topic: np.ndarray  # a position in topic_ids
    # One value to an adoption, ordered by user and then message.
    user: np.ndarray
    message: np.ndarray
    time: np.ndarray
    is_share: np.ndarray

    @cached_property
    def share_counts(self) -> np.ndarray:
        """(users, topics)."""
        return self.count_by_topic(self.user[self.is_share], self.message[self.is_share])

    @cached_property
    def adoption_counts(self) -> np.ndarray:
        """(users, topics)."""
        return self.count_by_topic(self.user, self.message)

    def count_by_topic(self, user: np.ndarray, message: np.ndarray) -> np.ndarray:
        shape = len(self.user_ids), len(self.topic_ids)
        cells = user.astype(np.int64) * shape[1] + self.topic[message]
        return np.bincount(cells, minlength=shape[0] * shape[1]).astype(np.int32).reshape(shape)

    def by_topic(self, schema: pl.Schema, users: np.ndarray, shown: np.ndarray, *values: np.ndarray) -> pl.DataFrame:
        """A row of user, topic and values wherever `shown` is not 0. It and the values are (these users, topics)."""
        user, topic = np.nonzero(shown)
        columns = self.user_ids.gather(users[user]), self.topic_ids[topic], *(each[user, topic] for each in values)
        return pl.DataFrame(dict(zip(schema, columns, strict=True)), schema)

    def sharers(self, min_shares: int) -> np.ndarray:
        return np.flatnonzero(self.share_counts.sum(axis=1) > min_shares)

    def regulars(self, min_shares: int) -> np.ndarray:
        """Like `sharers`, but their own posts count too."""
        return np.flatnonzero(self.adoption_counts.sum(axis=1) > min_shares)

    def offsets(self, sorted_users: np.ndarray) -> np.ndarray:
        """Where each user's rows start, as in a CSR array."""
        return to_ptr(np.bincount(sorted_users, minlength=len(self.user_ids)))

    def of(self, chosen: np.ndarray) -> "Activity":
        """Only the adoptions of the messages in a mask; users and messages keep their numbers."""
        kept = chosen[self.message]
        return replace(
            self, user=self.user[kept], message=self.message[kept], time=self.time[kept], is_share=self.is_share[kept]
        )


def index_activity(
    posts: pl.DataFrame, shares: pl.DataFrame, message_topics: pl.DataFrame, users: pl.DataFrame
) -> Activity:
    topics = message_topics.select("message_id", "topic").drop_nulls()
    messages = (
        posts.select("message_id", user_id="author_id", time=pl.col("posted_at").dt.epoch("us"))
        .join(topics, on="message_id")
        .sort("user_id", "time", "message_id")
        .with_row_index("message")
    )
    shared = shares.select("message_id", "user_id", time=pl.col("shared_at").dt.epoch("us")).join(
        messages.select("message_id", "message"), on="message_id"
    )
    adoptions = (
        pl.concat(
            rows.select("user_id", "message", "time", is_share=is_share)
            for rows, is_share in [(messages, False), (shared, True)]
        )
        .join(users.select("user_id").with_row_index("number"), on="user_id")
        .drop("user_id")
        .sort("number", "message")
    )
    numbers, user = np.unique(adoptions["number"].to_numpy(), return_inverse=True)
    topic_ids = np.unique(topics["topic"].to_numpy())
    message, is_share = adoptions["message"].to_numpy().astype(np.int32), adoptions["is_share"].to_numpy()
    author = np.full(len(messages), -1)
    author[message[~is_share]] = user[~is_share]
    return Activity(
        user_ids=users["user_id"].gather(numbers),
        user_numbers=numbers,
        topic_ids=topic_ids,
        author=author,
        posted=messages["time"].to_numpy(),
        topic=np.searchsorted(topic_ids, messages["topic"].to_numpy()).astype(np.int32),
        user=user.astype(np.int32),
        message=message,
        time=adoptions["time"].to_numpy(writable=True),
        is_share=is_share,
    )


def collect_followers(edges: pl.LazyFrame, activity: Activity, regulars: np.ndarray) -> sparse.csr_array:
    """When each edge became known, by followee and follower.

    Only edges between a regular and someone who adopted anything are read into memory.
    """
    numbers = pl.Series(activity.user_numbers, dtype=pl.Int32)
    active, regular = numbers.implode(), numbers.gather(regulars).implode()
    follower, followee = pl.col("follower"), pl.col("followee")
    kept = (
        edges.filter(follower.is_in(regular) | followee.is_in(regular))
        .filter(follower.is_in(active), followee.is_in(active), follower != followee)
        .select(followee, follower, pl.col("known_at").dt.epoch("us").fill_null(ALWAYS))
        .collect(engine="streaming")
    )
    position = np.zeros(activity.user_numbers.max(initial=0) + 1, np.int32)
    position[activity.user_numbers] = np.arange(len(numbers))
    ends = position[kept["followee"].to_numpy()], position[kept["follower"].to_numpy()]
    return sparse.csr_array((kept["known_at"].to_numpy(), ends), shape=(len(numbers), len(numbers)))


def adjacency(known_at: sparse.csr_array | sparse.csc_array) -> Adjacency:
    """For kernels. Each user's neighbours are in order of index here, not of time."""
    return Adjacency(known_at.indptr, known_at.indices, known_at.data)
