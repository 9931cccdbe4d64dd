"""The stages that draw figures. Each imports matplotlib only when it runs, and reads only what its figures show."""

from pathlib import Path
from typing import Any

import polars as pl

from cassim.model.data.arrays import Arrays
from cassim.pipeline.ingest.collection import Collection
from cassim.pipeline.ingest.user_names import latest_names
from cassim.pipeline.report.labels import name_source, optimism
from cassim.pipeline.storage.records import Metrics
from cassim.pipeline.training.protocols import Plan

FOLDER = "figures"
Figures = dict[str, dict[str, Any]]  # by name: title, caption, svg, and the users and messages that it names


def draw_cascades(
    cascades: pl.LazyFrame,
    splits: pl.DataFrame,
    plan: Plan,
    collection: Collection,
    *,
    seed: int,
    out: Path,
) -> Figures:
    from cassim.pipeline.report import canvas, cascade_figures

    return canvas.save_figures(
        out / FOLDER,
        name_source(collection.source),
        cascade_sizes=lambda: cascade_figures.cascade_sizes(splits, plan),
        cascade_growth=lambda: cascade_figures.cascade_growth(cascades, splits, plan, seed),
        timeline=lambda: cascade_figures.timeline(splits, plan),
    )


def draw_topics(
    message_topics: pl.DataFrame,
    topics: pl.DataFrame,
    collection: Collection,
    *,
    seed: int,
    out: Path,
) -> Figures:
    from cassim.pipeline.report import canvas, maps

    source = name_source(collection.source)
    return canvas.save_figures(out / FOLDER, source, topic_map=lambda: maps.topic_map(message_topics, topics, seed))


def draw_users(
    preferences: pl.LazyFrame,
    patterns: pl.LazyFrame,
    user_roles: pl.LazyFrame,
    user_details: pl.LazyFrame,
    analysis: dict[str, Any],
    topics: pl.DataFrame,
    collection: Collection,
    *,
    seed: int,
    out: Path,
) -> Figures:
    from cassim.pipeline.report import canvas, maps, user_figures

    return canvas.save_figures(
        out / FOLDER,
        name_source(collection.source),
        user_map=lambda: maps.user_map(preferences, topics, seed),
        interests=lambda: user_figures.interests(analysis),
        susceptibility_patterns=lambda: user_figures.pattern_against_nulls(patterns, analysis, "SP"),
        influence_patterns=lambda: user_figures.pattern_against_nulls(patterns, analysis, "IP"),
        leading_users=lambda: user_figures.leading_users(user_roles, topics, latest_names(user_details)),
    )


def draw_training(trained_model: Arrays, collection: Collection, *, out: Path) -> Figures:
    from cassim.pipeline.report import canvas, score_figures

    source = name_source(collection.source)
    return canvas.save_figures(
        out / FOLDER, source, training_curves=lambda: score_figures.training_curves(trained_model)
    )


def draw_results(
    test_scores: pl.DataFrame,
    calibration: pl.DataFrame,
    metrics: Metrics,
    cascades: pl.LazyFrame,
    splits: pl.DataFrame,
    plan: Plan,
    message_topics: pl.DataFrame,
    topics: pl.DataFrame,
    *,
    seed: int,
    out: Path,
) -> Figures:
    from cassim.pipeline.report import canvas, forecast_figures, score_figures

    return canvas.save_figures(
        out / FOLDER,
        name_source(metrics.data, optimism(metrics.protocol, metrics.undated_follows)),
        forecast_and_outcome=lambda: forecast_figures.forecast_and_outcome(test_scores, metrics, seed),
        example_cascades=lambda: forecast_figures.example_cascades(test_scores, metrics, cascades, splits, plan),
        error_by_size=lambda: score_figures.error_by_size(metrics),
        error_by_topic=lambda: score_figures.error_by_topic(test_scores, metrics, message_topics, topics),
        calibration=lambda: score_figures.calibration_curves(calibration, metrics),
        adopter_sets=lambda: score_figures.adopter_sets(metrics),
    )
