"""The table of scores that ends a run."""

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table

from cassim.assets.launch import Run
from cassim.assets.scores import describe_test, score_rows
from cassim.pipeline.runner.runner import read_table
from cassim.pipeline.serving.served import read_pointer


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
    console.print(f"\n{describe_test(metrics)}")
    rows = score_rows(metrics)
    table = Table(*rows[0], box=SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row.values())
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
