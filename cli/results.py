"""The table of scores that ends a run."""

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table

from cassim.assets.launch import Run
from cassim.pipeline.report.answer import score_columns
from cassim.pipeline.report.labels import optimism
from cassim.pipeline.runner.runner import read_table
from cassim.pipeline.serving.served import read_pointer

ROWS = {
    "msle": "MSLE (log2), lower is better",
    "mape": "MAPE, lower is better",
    "wroperc": "WroPerc, lower is better",
    "coverage80": "coverage of the 80% interval",
    "recall100": "recall@100 of new adopters",
    "map100": "MAP@100 of new adopters",
    "f1_0": "F1 of all adopters, the observed included",
}


def print_results(run: Run) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    metrics, collection, analysis, comparison = (
        read_table(run.out / f"{name}.json") for name in ("metrics", "collection", "analysis", "comparison")
    )
    for reason, count in collection.skipped.items():
        console.print(f"{count:,} rows skipped: {reason}")
    for file in collection.ignored_files:
        console.print(f"Ignored {file!r}, which holds no cascades")
    console.print(analysis["note"] or analysis["verdict"])
    kind = optimism(metrics.protocol, metrics.undated_follows) or "protocol time"
    console.print(
        f"\n{metrics.scored_messages['test']:,} test messages from {metrics.data}, "
        f"observed for {metrics.observe} and forecast to {metrics.horizon} ({kind})"
    )
    columns = score_columns(metrics)
    table = Table("", *columns, box=SIMPLE_HEAD)
    for name, label in ROWS.items():
        values = (scores.get(name) for scores in columns.values())
        table.add_row(label, *("-" if value is None else f"{value:.3f}" for value in values))
    console.print(table)
    if metrics.undated_follows:
        console.print("The follows may have come after the shares: --graph-date says when they were collected.")
    console.print(f"Tables, report.html and the model are in {run.out}", soft_wrap=True)
    name = comparison.candidate
    if comparison.served not in (None, name) and not comparison.withheld:
        console.print(comparison.verdict, soft_wrap=True)
    if read_pointer(run.out).version == name:
        console.print(f"Now serving {name}.")
    else:
        console.print(f"{name} is stored but not served; `cassim rollback {name}` would serve it.", soft_wrap=True)
