"""The social graph: the given follows, or edges derived from who adopts after whom."""

from datetime import datetime

import numpy as np
import polars as pl

from cassim.model.data.cascades import FOREVER
from cassim.model.data.graph import Graph, build_graph
from cassim.pipeline.ingest.collection import Collection
from cassim.pipeline.tables import TIME
from cassim.pipeline.training.cascades import index_follows
from cassim.pipeline.training.protocols import Plan

PREDECESSORS = 3  # an adopter comes after this many others, and after the author
SUCCESSIONS = 2  # coming after someone in this many messages makes an edge
MIN_FOLLOW_COVERAGE = 0.5  # where fewer shares come from users who follow anyone, derived edges are added


def build_social_graph(
    posts: pl.DataFrame,
    follows: pl.LazyFrame,
    users: pl.DataFrame,
    cascades: pl.DataFrame,
    splits: pl.DataFrame,
    plan: Plan,
    collection: Collection,
    *,
    graph: str,
    graph_date: datetime | None,
) -> pl.DataFrame:
    """Distinct edges, oldest first. `known_at` is null for an edge that counts as always known.

    `undated` marks the follows that do so for want of a date, and that may really have come after the shares.
    Where each fold has its own derived edges, `view` says whose they are, and is otherwise 0.
    """
    given = distinct_edges(follows.head(0) if graph == "derived" else follows, users)
    if graph_date and graph_date > collection.start:
        given = oldest_first(given.with_columns(pl.col("known_at").fill_null(pl.lit(graph_date, TIME))))
    has_no_date = graph_date is None and not collection.simulated  # simulated follows precede all shares
    given = given.with_columns(derived=False, undated=pl.col("known_at").is_null() & has_no_date)
    adoptions = cascades.with_columns(
        time=posts["posted_at"].gather(cascades["message"]) + pl.duration(microseconds="delay")
    )
    fit_end = plan.microseconds.fit_end
    known = adoptions.filter(pl.col("time").dt.epoch("us") <= fit_end)
    follows_anyone = np.zeros(len(users), bool)
    follows_anyone[given.remove(pl.col("known_at").dt.epoch("us") > fit_end)["follower"].to_numpy()] = True
    if graph == "given" or (graph == "auto" and follows_anyone[known["user"].to_numpy()].mean() >= MIN_FOLLOW_COVERAGE):
        return given.with_columns(view=pl.lit(0, pl.Int8))

    views = [derive_edges(adoptions.filter(mask[adoptions["message"].to_numpy()])) for mask in plan.rules.views(splits)]
    if plan.rules.is_retrospective:
        views = [edges.with_columns(known_at=None) for edges in views]
    return pl.concat(
        oldest_first(
            pl.concat([given, derived.with_columns(derived=True, undated=False)], how="vertical_relaxed")
        ).with_columns(view=pl.lit(view, pl.Int8))
        for view, derived in enumerate(views)
    )


def oldest_first(edges: pl.DataFrame) -> pl.DataFrame:
    ordered = edges.sort("known_at", "follower", "followee", maintain_order=True)
    return ordered.unique(["follower", "followee"], keep="first", maintain_order=True)


def distinct_edges(follows: pl.LazyFrame, users: pl.DataFrame) -> pl.DataFrame:
    edges = index_follows(follows, users)
    if follows.select(pl.col("followed_at").count()).collect(engine="streaming").item():
        return oldest_first(edges.collect(engine="streaming"))
    # Undated graphs are the huge ones: sorting one integer per edge in place needs a fraction of the memory.
    packed = edges.select(pl.col("follower").cast(pl.Int64) * 2**32 + pl.col("followee"))
    keys = packed.collect(engine="streaming").to_series().to_numpy(writable=True)
    keys.sort()
    keys = keys[np.concatenate([[True], keys[1:] != keys[:-1]])[: len(keys)]]
    pairs = pl.DataFrame({"follower": (keys >> 32).astype(np.int32), "followee": keys.astype(np.int32)})
    return pairs.with_columns(known_at=pl.lit(None, TIME))


def derive_edges(adoptions: pl.DataFrame) -> pl.DataFrame:
    """A user follows those they have shared from, and those they tend to adopt after, from the moment that shows."""
    position = pl.int_range(pl.len()).over("message")
    user, start = pl.col("user"), pl.int_range(pl.len()) - position
    before = [pl.when(position >= step).then(user.shift(step)) for step in range(1, PREDECESSORS + 1)]
    author = pl.when(position > PREDECESSORS).then(user.gather(start))
    parent = pl.when(pl.col("parent") >= 0).then(user.gather(start + pl.col("parent").clip(0)))

    def edges(followee: pl.Expr) -> pl.DataFrame:
        return adoptions.select(follower="user", followee=followee, known_at="time").drop_nulls()

    successions = (
        pl.concat(edges(followee) for followee in (*before, author))
        .sort("follower", "followee", "known_at")
        .filter(*(pl.col(end) == pl.col(end).shift(SUCCESSIONS - 1) for end in ("follower", "followee")))
    )
    return pl.concat([edges(parent), successions])


def has_undated_follows(social_graph: pl.LazyFrame) -> bool:
    return social_graph.select(pl.col("undated").any()).collect(engine="streaming").item()


def latest_view(social_graph: pl.LazyFrame) -> pl.LazyFrame:
    view = social_graph.select(pl.col("view").max()).collect(engine="streaming").item()
    return social_graph.filter(pl.col("view") == (view or 0)).select("follower", "followee", "known_at")


def graph_arrays(social_graph: pl.LazyFrame, users: int, views: int) -> tuple[Graph, ...]:
    """One graph for each view, or a single one where they do not differ."""
    dated, last_view = (
        social_graph.select(pl.col("known_at").count(), pl.col("view").max()).collect(engine="streaming").row(0)
    )
    graphs = []
    for view in range(views if last_view else 1):
        edges = social_graph.filter(pl.col("view") == view)
        columns = [pl.col("follower"), pl.col("followee"), pl.col("known_at").dt.epoch("us").fill_null(-FOREVER)]
        follower, followee, *known_at = (
            edges.select(column).collect(engine="streaming").to_series().to_numpy(writable=True)
            for column in columns[: 3 if dated else 2]
        )
        graphs.append(build_graph(follower, followee, known_at[0] if dated else None, users))
    return tuple(graphs)
