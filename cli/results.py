"""The table of scores that ends a run."""

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table

from cassim.assets.launch import Run
from cassim.pipeline.run import store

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
    metrics, console = run.metrics, Console(markup=False, highlight=False, emoji=False)
    collection, analysis = (store.read(run.out / f"{name}.json") for name in ("collection", "analysis"))
    for reason, count in collection["skipped"].items():
        console.print(f"{count:,} rows skipped: {reason}")
    for file in collection["ignored_files"]:
        console.print(f"Ignored {file!r}, which holds no cascades")
    console.print(analysis["note"] or analysis["verdict"])
    protocol = metrics["protocol"] + (", which is optimistic" if metrics["optimistic"] else "")
    console.print(
        f"\n{metrics['scored_messages']['test']:,} test messages from {metrics['data']}, "
        f"observed for {metrics['observe']} and forecast to {metrics['horizon']} (protocol {protocol})"
    )
    table = Table("", *metrics["scores"], box=SIMPLE_HEAD)
    for name, label in ROWS.items():
        values = (scores.get(name) for scores in metrics["scores"].values())
        table.add_row(label, *("-" if value is None else f"{value:.3f}" for value in values))
    console.print(table)
    console.print(f"Tables, report.html and the model are in {run.out}", soft_wrap=True)
