"""The pipeline: every stage, in an order in which they can run."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import polars as pl

from cassim.pipeline.ingest.sources import find_raw_data, read_raw_data
from cassim.pipeline.report import drawing
from cassim.pipeline.report.report import write_report
from cassim.pipeline.runner.stage import Stage
from cassim.pipeline.serving.promotion import compare_with_served, comparison_holds
from cassim.pipeline.serving.release import release, release_holds
from cassim.pipeline.storage.versions import Version
from cassim.pipeline.text.embed import embed, encoder_identity
from cassim.pipeline.text.space import fit_text_space
from cassim.pipeline.training.cascades import index_cascades, list_users
from cassim.pipeline.training.evaluation import evaluate
from cassim.pipeline.training.fitting import build_world, train_model
from cassim.pipeline.training.graph import build_social_graph, latest_view
from cassim.pipeline.training.profiles import pretrain_profiles
from cassim.pipeline.training.splits import split_messages


def model_topics(
    posts: pl.DataFrame, embeddings: pl.DataFrame, *, topics: int, encoder: str, seed: int, previous: Version | None
) -> Any:
    from cassim.pipeline.text.topics import find_topics

    is_same_space = previous and previous.manifest["encoder"] == encoder_identity(encoder)
    earlier = previous.load("topics") if previous and is_same_space else None
    return find_topics(posts, embeddings, topics=topics, seed=seed, previous=earlier)


def analyse_users(
    posts: pl.DataFrame,
    shares: pl.DataFrame,
    message_topics: pl.DataFrame,
    users: pl.DataFrame,
    social_graph: pl.LazyFrame,
    *,
    min_shares: int,
    top_topics: Sequence[int],
    permutations: int,
    split_at: datetime | None,
    seed: int,
) -> Any:
    from cassim.pipeline.analysis import analyse

    tables = posts, shares, message_topics, users, latest_view(social_graph)
    return analyse(
        *tables, min_shares=min_shares, top_topics=top_topics, permutations=permutations, split_at=split_at, seed=seed
    )


STAGES = (
    Stage("input", find_raw_data, {"raw_data.json": "The input files, or the simulated tweets where none are given."}),
    Stage(
        "input",
        read_raw_data,
        {
            "posts.parquet": "Each message, with its author, time and cleaned text.",
            "shares.parquet": "Each user's first share of each message.",
            "follows.parquet": "Who follows whom, as given.",
            "aliases.parquet": "The other names of users and messages: handles, local ids and the ids of edits.",
            "rejected.parquet": "Input rows that were skipped, with file, line and reason.",
            "collection.json": "What the data holds: its span, outages, sizes, and the windows that suit it.",
        },
    ),
    Stage("cascades", list_users, {"users.parquet": "The user index: a user's number is their row."}),
    Stage("cascades", index_cascades, {"cascades.parquet": "Every adoption as integers, in cascade order."}),
    Stage(
        "cascades",
        split_messages,
        {
            "splits.parquet": "Each message's role under the protocol, with its observed and final size.",
            "plan.json": "The protocol's windows, and the time up to which the scored model is fitted.",
        },
    ),
    Stage(
        "cascades", build_social_graph, {"social_graph.parquet": "Follow edges, given or derived, with their dates."}
    ),
    Stage("text", embed, {"embeddings.parquet": "The encoder's vector for each message with text."}),
    Stage("text", fit_text_space, {"text_space.safetensors": "The axes of the embeddings that the models use."}),
    Stage(
        "text",
        model_topics,
        {
            "message_topics.parquet": "Each message's topic, and its place on the topic map.",
            "topics.parquet": "Each topic's keywords, examples and coherence.",
        },
    ),
    Stage(
        "analysis",
        analyse_users,
        {
            "preferences.parquet": "The share of each user's shares that falls on each topic.",
            "patterns.parquet": "Each user's SP@K and IP@K, beside the null models'.",
            "user_roles.parquet": "Users' influence and susceptibility by topic.",
            "analysis.json": "Whether the data shows topic-specific susceptibility and influence.",
        },
    ),
    Stage(
        "model",
        pretrain_profiles,
        {
            "profiles.parquet": "Users' preference, susceptibility and influence vectors, in dated snapshots.",
            "profile_network.safetensors": "The pretraining weights, from which the next snapshot goes on.",
        },
    ),
    Stage("model", build_world, {"world.safetensors": "History, graph and profiles, as the forecasters read them."}),
    Stage("model", train_model, {"trained_model.safetensors": "The model as fitted before the test messages."}),
    Stage(
        "results",
        evaluate,
        {
            "test_scores.parquet": "Each test message's forecast, outcome and scores, for the model and the naive one.",
            "calibration.parquet": "Expected against actual events, by decile of probability.",
            "metrics.json": "The model's scores on the test messages, beside the naive forecaster's.",
        },
    ),
    Stage("report", drawing.draw_cascades, {"figures/cascade_figures.json": "Cascade sizes, growth and the split."}),
    Stage("report", drawing.draw_topics, {"figures/topic_figures.json": "The topic map."}),
    Stage("report", drawing.draw_users, {"figures/user_figures.json": "Users' interests, patterns and roles."}),
    Stage("report", drawing.draw_training, {"figures/training_figures.json": "The training curves."}),
    Stage("report", drawing.draw_results, {"figures/result_figures.json": "Forecasts, errors and calibration."}),
    Stage("report", write_report, {"report.html": "The answer, every figure and the methods, on one page."}),
    Stage(
        "results",
        compare_with_served,
        {"comparison.json": "Whether the new model may replace the served one."},
        comparison_holds,
    ),
    Stage(
        "results",
        release,
        {"served_model.json": "The version that forecasts come from."},
        release_holds,
    ),
)
PRODUCER = {table: stage for stage in STAGES for table in stage.outputs}


def stages_for(table: str) -> list[Stage]:
    """The stages that a table needs, its own included, in order."""
    needed = {table}
    for stage in reversed(STAGES):
        if needed & stage.outputs.keys():
            needed |= stage.inputs.keys()
    return [stage for stage in STAGES if needed & stage.outputs.keys()]
