"""Small simulated worlds for model tests, built by the pipeline's own stages with made-up embeddings."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from cassim.model.data.world import World
from cassim.model.data.world_arrays import world_from_arrays
from cassim.pipeline.ingest.reading import ingest_frames
from cassim.pipeline.simulate.simulator import simulate
from cassim.pipeline.text.space import fit_text_space
from cassim.pipeline.training.cascades import index_cascades, list_users
from cassim.pipeline.training.fitting import before_test, build_world, fit_forecaster
from cassim.pipeline.training.graph import build_social_graph
from cassim.pipeline.training.profiles import pretrain_profiles
from cassim.pipeline.training.splits import split_messages, with_role


class Setting(NamedTuple):
    world: World  # everything
    known: World  # what a fit may use
    splits: pl.DataFrame
    users: pl.DataFrame

    @property
    def test(self):
        return self.world.examples(self.world.scorable(with_role(self.splits, "test")))

    def fit(self, forecaster):
        return fit_forecaster(forecaster, self.known, self.splits)


@cache
def simulation(users=600, messages=600, seed=0):
    return simulate(users=users, messages=messages, seed=seed, texts=False)


def topic_embeddings(simulated):
    """Each message's true topic, with noise."""
    topic = simulated.message_truth["topic"].cast(pl.String).rank("dense").to_numpy()
    vectors = np.eye(16)[topic] + np.random.default_rng(0).normal(0, 0.05, (len(topic), 16))
    return simulated.message_truth.select("message_id", embedding=pl.Series(vectors.astype(np.float32)))


def prepare(posts, shares, follows, embeddings, protocol="time", as_of=None):
    found = ingest_frames(posts, shares, follows, as_of=as_of)
    posts, users = found.posts, list_users(found.posts, found.shares, found.follows)
    cascades = index_cascades(posts, found.shares, found.follows, users, connected_only=False)
    splits, plan = split_messages(
        posts, cascades, found.collection, protocol=protocol, observe="1h", horizon="7d", profile_window=None,
        min_observed=5, min_size=15, seed=0,
    )  # fmt: skip
    tables = (posts, found.follows, users, cascades, splits, plan, replace(found.collection, simulated=True))
    graph = build_social_graph(*tables, graph="auto", graph_date=None).lazy()
    space = fit_text_space(embeddings, splits, encoder="made-up", seed=0, previous=None)
    tables = (posts, users, cascades, splits, plan, graph, embeddings, space)
    world = world_from_arrays(build_world(*tables, *pretrain_profiles(*tables, seed=0, previous=None)))
    return Setting(world, before_test(world, splits, plan.microseconds.fit_end), splits, users)


@cache
def simulated_setting(protocol="time", graph=True, users=600, messages=600, seed=0):
    simulated = simulation(users, messages, seed)
    follows = simulated.follows if graph else None
    return prepare(simulated.posts, simulated.shares, follows, topic_embeddings(simulated), protocol)
