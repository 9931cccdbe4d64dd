"""What the Dagster UI shows about each asset."""

from typing import Any

import polars as pl
from dagster import MetadataValue, TableColumn, TableRecord, TableSchema

from cassim.pipeline.run.runner import Runner

PREVIEW_ROWS, PREVIEW_CHARACTERS = 5, 120


def describe(runner: Runner, table: str) -> dict[str, Any]:
    path = runner.path(table)
    metadata: dict[str, Any] = {"path": MetadataValue.path(path), "bytes": path.stat().st_size}
    if path.suffix == ".parquet":
        metadata |= describe_table(runner.load(table, lazy=True))
    elif path.suffix == ".json":
        metadata["content"] = MetadataValue.json(runner.load(table))
    if table == "metrics":
        for model, scores in runner.load(table)["scores"].items():
            metadata |= {f"{model}/{name}": value for name, value in scores.items() if isinstance(value, float)}
    return metadata


def describe_table(table: pl.LazyFrame) -> dict[str, Any]:
    """The preview is a table value and not Markdown, so that users' text stays text."""
    schema = table.collect_schema()
    records = [
        TableRecord({name: str(value)[:PREVIEW_CHARACTERS] for name, value in row.items()})
        for row in table.head(PREVIEW_ROWS).collect().iter_rows(named=True)
    ]
    return {
        "dagster/row_count": table.select(pl.len()).collect().item(),
        "dagster/column_schema": TableSchema([TableColumn(name, str(kind)) for name, kind in schema.items()]),
        "preview": MetadataValue.table(records, TableSchema([TableColumn(name) for name in schema])),
    }
