"""From string ids to the model's integers: the user index, and the cascades over it."""

import numpy as np
import polars as pl

from cassim.model.data.cascades import Cascades
from cassim.model.data.ragged import Array, to_ptr
from cassim.model.errors import CassimError
from cassim.pipeline.tables import microseconds


def list_users(posts: pl.DataFrame, shares: pl.DataFrame, follows: pl.LazyFrame) -> pl.DataFrame:
    """Everyone who posted, shared, follows or is followed, sorted by id. A user's row number is their index."""
    followers = [
        follows.select(user_id=column).unique().collect(engine="streaming") for column in ("follower_id", "followee_id")
    ]
    adopters = [posts.select(user_id="author_id"), shares.select("user_id")]
    return pl.concat(adopters + followers).unique().sort("user_id")


def index_follows(follows: pl.LazyFrame, users: pl.DataFrame) -> pl.LazyFrame:
    index = users.lazy().with_row_index("user").with_columns(pl.col("user").cast(pl.Int32))
    return (
        follows.join(index.rename({"user_id": "follower_id", "user": "follower"}), on="follower_id")
        .join(index.rename({"user_id": "followee_id", "user": "followee"}), on="followee_id")
        .filter(pl.col("follower") != pl.col("followee"))
        .select("follower", "followee", known_at="followed_at")
    )


def list_adoptions(posts: pl.DataFrame, shares: pl.DataFrame) -> pl.DataFrame:
    """Posts and shares as one table in cascade order, with `message` as the row in `posts`."""
    messages = posts.select("message_id", "author_id", "posted_at").with_row_index("message")
    authors = messages.select(
        "message", user_id="author_id", delay=pl.lit(0, pl.Int64), parent_id=pl.lit(None, pl.String)
    )
    shares = shares.select("message_id", "user_id", "shared_at", "parent_id")
    sharers = shares.join(messages, on="message_id").select(
        "message",
        "user_id",
        delay=(pl.col("shared_at") - pl.col("posted_at")).dt.total_microseconds(),
        parent_id="parent_id",
    )
    ordered = pl.concat([authors, sharers.sort("message", "delay", "user_id")]).sort("message", maintain_order=True)
    return ordered.with_columns(pl.col("message").cast(pl.Int32))


def link_parents(adoptions: pl.DataFrame) -> pl.DataFrame:
    """Add `parent`: the parent's position in the cascade, or -1."""
    placed = adoptions.with_columns(position=pl.int_range(pl.len(), dtype=pl.Int32).over("message"))
    parents = placed.select("message", parent_id="user_id", parent="position")
    linked = adoptions.join(parents, on=["message", "parent_id"], how="left", maintain_order="left")
    return linked.with_columns(pl.col("parent").fill_null(-1))


def index_cascades(
    posts: pl.DataFrame, shares: pl.DataFrame, follows: pl.LazyFrame, users: pl.DataFrame, *, connected_only: bool
) -> pl.DataFrame:
    """Every adoption as integers: message, user, microseconds since the post, and the parent's position."""
    if shares.is_empty():
        raise CassimError("No message in the data was ever shared, so there are no cascades to learn from.")
    adoptions = list_adoptions(posts, shares).join(
        users.with_row_index("user"), on="user_id", how="left", maintain_order="left"
    )
    if connected_only:
        member = largest_component(index_follows(follows, users), len(users))
        adoptions = adoptions.filter(pl.col("message").is_first_distinct() | member[adoptions["user"].to_numpy()])
    return link_parents(adoptions).select("message", pl.col("user").cast(pl.Int32), "delay", "parent")


def largest_component(edges: pl.LazyFrame, users: int) -> Array:
    """A mask of the largest weakly connected component; without edges, of everyone."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs = edges.select("follower", "followee").collect(engine="streaming")
    if pairs.is_empty():
        return np.ones(users, bool)
    links = coo_array((np.ones(len(pairs), bool), tuple(column.to_numpy() for column in pairs)), shape=(users, users))
    _, component = connected_components(links, connection="weak")
    return component == np.bincount(component).argmax()


def cascade_arrays(posts: pl.DataFrame, cascades: pl.DataFrame, text: Array | None = None) -> Cascades:
    ptr = to_ptr(np.bincount(cascades["message"].to_numpy(), minlength=len(posts)))
    text = np.zeros((len(posts), 0), np.float32) if text is None else text
    columns = (cascades[name].to_numpy(writable=True) for name in ("user", "delay", "parent"))
    return Cascades(microseconds(posts["posted_at"]), text, ptr, *columns)
