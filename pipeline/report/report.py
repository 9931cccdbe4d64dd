"""The stage that writes `report.html`."""

from pathlib import Path
from typing import Any

import polars as pl

from cassim.pipeline.ingest.collection import Collection
from cassim.pipeline.report import methods
from cassim.pipeline.report.answer import answer, score_columns
from cassim.pipeline.report.drawing import Figures
from cassim.pipeline.report.pages import render
from cassim.pipeline.storage.records import Metrics
from cassim.pipeline.training.protocols import Plan


def write_report(
    metrics: Metrics,
    collection: Collection,
    posts: pl.LazyFrame,
    cascades: pl.LazyFrame,
    splits: pl.DataFrame,
    plan: Plan,
    social_graph: pl.LazyFrame,
    topics: pl.DataFrame,
    analysis: dict[str, Any],
    cascade_figures: Figures,
    topic_figures: Figures,
    user_figures: Figures,
    training_figures: Figures,
    result_figures: Figures,
    *,
    excluded_users: int,
    connected: bool,
    min_size: int,
    encoder: str,
    seed: int,
) -> str:
    adoptions = cascades.select(pl.len()).collect().item()
    paragraph = [
        methods.describe_data(collection, excluded_users),
        *([methods.describe_component(collection, adoptions)] if connected and plan.rules.selects_by_outcome else []),
        methods.describe_splits(splits, plan, min_size),
        methods.describe_edges(social_graph, plan.rules, collection.has_parents),
        # A report gets passed on, so a local encoder is named without its path.
        methods.describe_topics(topics, analysis, Path(encoder).name if Path(encoder).is_absolute() else encoder),
        methods.describe_scoring(metrics, seed),
    ]
    return render(
        "report.html",
        answer=answer(metrics),
        metrics=metrics,
        protocol=plan.rules,
        columns=score_columns(metrics),
        collection=collection,
        analysis=analysis,
        topics=list_topics(topics, posts),
        figures=cascade_figures | topic_figures | user_figures | training_figures | result_figures,
        methods=" ".join(paragraph),
    )


def list_topics(topics: pl.DataFrame, posts: pl.LazyFrame) -> list[dict[str, Any]]:
    """Each topic with the text of its most central message."""
    listed = topics.lazy().select(
        "topic", "size", "keywords", "npmi", "c_v", message_id=pl.col("examples").list.first()
    )
    texts = posts.select("message_id", "text").join(listed, on="message_id")
    return texts.sort("topic").collect(engine="streaming").to_dicts()
