"""The methods paragraph: what was done to the data, with every filter's count, in words fit for a paper."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from cassim.pipeline.ingest.collection import Collection
from cassim.pipeline.report.labels import decimal
from cassim.pipeline.storage.records import Metrics
from cassim.pipeline.training.graph import PREDECESSORS, SUCCESSIONS
from cassim.pipeline.training.protocols import Plan, Protocol

ROLES = {
    "history": "fed the history only",
    "train": "were for training",
    "validation": "were for validation",
    "test": "were for testing",
    "later": "were too recent to test on",
    "flawed": "were not wholly captured and fed the history only",
    "unused": "were not used",
}


def listing(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def describe_data(collection: Collection, excluded_users: int) -> str:
    source = "The data is simulated" if collection.simulated else f"The data is {collection.source}"
    sentences = [f"{source}, and runs from {collection.start:%Y-%m-%d} to {collection.end:%Y-%m-%d}."]
    if collection.outages:
        sentences.append(f"Outages of the collection: {len(collection.outages):,}.")
    if excluded_users:
        sentences.append(f"The list of users to exclude held {excluded_users:,}.")
    dropped = [f"{reason} ({rows:,})" for reason, rows in collection.skipped.items() if rows]
    sentences.append(f"Cleaning dropped these rows: {'; '.join(dropped)}." if dropped else "Cleaning dropped no rows.")
    sentences.append(
        f"That left {collection.messages:,} messages and {collection.shares:,} shares by "
        f"{collection.users:,} users, counting each user's first share of a message."
    )
    return " ".join(sentences)


def describe_component(collection: Collection, adoptions: int) -> str:
    if not collection.follows:
        return "No follow graph was given, so the paper's filter for its largest component was not applied."
    removed = collection.messages + collection.shares - adoptions
    return f"Keeping only the follow graph's largest weakly connected component removed {removed:,} of those shares."


def describe_splits(splits: pl.DataFrame, plan: Plan, min_size: int) -> str:
    finished, scored = splits["finished"].sum(), splits["scored"].sum()
    rule = (
        f"ended with more than {min_size:,} users"
        if plan.rules.selects_by_outcome
        else f"had at least {plan.min_observed:,} users when forecast"
    )
    counts = {role: rest for role, *rest in splits.group_by("role").agg(pl.len(), pl.sum("scored")).rows()}
    roles = [
        f"{counts[role][0]:,} {use}" + (f" ({counts[role][1]:,} eligible)" if counts[role][1] else "")
        for role, use in ROLES.items()
        if role in counts
    ]
    return (
        f"Each message was observed for {plan.observe}, and its adopters at {plan.horizon} were forecast. "
        f"{finished:,} messages were captured up to that age, of which {scored:,} {rule} and so were eligible "
        f"for scoring. {plan.rules.description}: {listing(roles)}."
    )


def describe_edges(social_graph: pl.LazyFrame, protocol: Protocol, has_parents: bool) -> str:
    counts = social_graph.group_by("view", "derived").agg(pl.len(), pl.sum("undated")).collect(engine="streaming")
    latest = counts.filter(pl.col("view") == pl.col("view").max())
    edges: Mapping[bool, list[int]] = {derived: rest for _, derived, *rest in latest.rows()}
    if not edges:
        return "The social graph has no edges: none were used from the data, and none were derived."
    sentences = []
    if False in edges:
        given, undated = edges[False]
        caveat = f", {undated:,} of them undated and so taken to have always existed, which is optimistic"
        sentences.append(f"{given:,} follow edges came with the data{caveat if undated else ''}.")
    if True in edges:
        parents = "anyone they shared from, and " if has_parents else ""
        sentences.append(
            f"{edges[True][0]:,} edges were derived from the shares, {protocol.edges_description}: a user follows "
            f"{parents}anyone who was the author or among the {PREDECESSORS} adopters just before them in at least "
            f"{SUCCESSIONS} messages."
        )
    return " ".join(sentences)


def describe_topics(topics: pl.DataFrame, analysis: dict[str, Any], encoder: str) -> str:
    if topics.is_empty():
        return "The messages have no text, so no topics were modelled."
    messages, npmi, c_v = topics.select(pl.sum("size"), pl.mean("npmi", "c_v")).row(0)
    coherence = "" if None in (npmi, c_v) else f" (mean coherence: NPMI {decimal(npmi)}, C_V {decimal(c_v)})"
    settings = analysis["settings"]
    return (
        f"The texts of {messages:,} messages, without links, mentions and retweet marks, were embedded with {encoder}, "
        f"reduced in dimension and clustered by k-means into {len(topics):,} topics{coherence}. "
        f"The user analysis covers the {analysis['users']:,} users with more than {settings['min_shares']:,} shares "
        f"of them. SP@K and IP@K (K = {listing(map(str, settings['top_topics']))}) count shares over edges known "
        f"beforehand, and were tested against {settings['permutations']:,} permutations of topics among each "
        "author's messages."
    )


def describe_scoring(metrics: Metrics, seed: int) -> str:
    compared = (
        "Only a naive forecaster was scored"
        if metrics.model == "naive"
        else f"The model {metrics.model} was compared with a naive forecaster, by a paired bootstrap,"
    )
    return f"{compared} on {metrics.scored_messages['test']:,} test messages, in one run with seed {seed}."
