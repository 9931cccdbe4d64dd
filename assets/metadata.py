"""What the Dagster UI shows about each asset."""

from typing import Any

import polars as pl
from dagster import MetadataValue, TableColumn, TableRecord, TableSchema

from cassim.assets.resource import plain_failures
from cassim.pipeline.report.drawing import Figures
from cassim.pipeline.report.pages import image_url
from cassim.pipeline.runner.runner import Runner
from cassim.pipeline.runner.stages import PRODUCER
from cassim.pipeline.storage import store

PREVIEW_ROWS, PREVIEW_CHARACTERS = 5, 120
# For each asset with pictures: the asset that draws them, and their names.
PICTURES = {
    "splits": ("cascade_figures", ("cascade_sizes", "cascade_growth", "timeline")),
    "topics": ("topic_figures", ("topic_map",)),
    "preferences": ("user_figures", ("user_map", "interests")),
    "patterns": ("user_figures", ("susceptibility_patterns", "influence_patterns")),
    "user_roles": ("user_figures", ("leading_users",)),
    "trained_model": ("training_figures", ("training_curves",)),
    "test_scores": ("result_figures", ("forecast_and_outcome", "example_cascades")),
    "calibration": ("result_figures", ("calibration",)),
    "metrics": ("result_figures", ("error_by_size", "error_by_topic", "adopter_sets")),
}


def describe(runner: Runner, table: str) -> dict[str, Any]:
    path = runner.path(table)
    metadata = pictures_of(runner, table) | {"path": MetadataValue.path(str(path)), "bytes": path.stat().st_size}
    if path.suffix == ".parquet":
        metadata |= describe_table(runner.load(table, lazy=True), hidden=["text"] if runner.key else [])
    elif table in (drawer for drawer, _ in PICTURES.values()):
        metadata |= describe_figures(runner.load(table))
    elif path.suffix == ".json":
        metadata["content"] = MetadataValue.json(store.read(path))
    if table == "topics" and not metadata["dagster/row_count"]:
        metadata["note"] = "The messages have no text, so there are no topics."
    if table == "metrics":
        if make_early(runner, "report"):  # now, since a gate that refuses the model ends `cassim run` at once
            metadata["report"] = MetadataValue.path(str(runner.path("report")))
        for model, scores in runner.load(table).scores.items():
            metadata |= {f"{model}/{name}": value for name, value in scores.items() if isinstance(value, float)}
    return metadata


def pictures_of(runner: Runner, table: str) -> dict[str, Any]:
    if table not in PICTURES:
        return {}
    drawer, names = PICTURES[table]
    figures = runner.load(drawer) if make_early(runner, drawer) else {}
    return describe_figures({name: figures[name] for name in names if name in figures})


def make_early(runner: Runner, table: str) -> bool:
    """Make figures or the report ahead of their own step, which then finds them current. False if an input is not."""
    stage = PRODUCER[table]
    if stage.group != "report":
        return runner.is_current(stage)
    if not all(make_early(runner, upstream) for upstream in stage.inputs):
        return False
    with plain_failures():
        runner.run(stage)
    return True


def describe_figures(figures: Figures) -> dict[str, Any]:
    return {
        f"figure/{name}": MetadataValue.md(
            f"**{figure['title']}.** {figure['caption']}\n\n![]({image_url(figure['svg'])})"
        )
        for name, figure in figures.items()
    }


def describe_table(table: pl.LazyFrame, hidden: list[str]) -> dict[str, Any]:
    """The preview is a table value and not Markdown, so that users' text stays text."""
    schema = table.collect_schema()
    shown = table.head(PREVIEW_ROWS).drop(hidden, strict=False).collect()
    records = [
        TableRecord({name: str(value)[:PREVIEW_CHARACTERS] for name, value in row.items()})
        for row in shown.iter_rows(named=True)
    ]
    return {
        "dagster/row_count": table.select(pl.len()).collect().item(),
        "dagster/column_schema": TableSchema([TableColumn(name, str(kind)) for name, kind in schema.items()]),
        "preview": MetadataValue.table(records, TableSchema([TableColumn(name) for name in shown.columns])),
    }
