"""The verbs that materialize assets."""

from typing import Annotated, Any

import typer

from cassim.cli.flags import Cluster, Config, Data, with_flags
from cassim.pipeline.settings import Collecting, Settings, gather


@with_flags(Settings)
def run(data: Data = None, config: Config = None, cluster: Cluster = None, **flags: Any) -> None:
    """Read the data, analyse it, train and score a model, and store it for `predict`."""
    settings = gather(Settings, config, data=data, **flags)
    if settings.data is None:
        typer.echo("No data was given, so this run uses simulated tweets.")

    from cassim.assets.launch import launch
    from cassim.cli.results import print_results

    print_results(launch(settings, cluster))


@with_flags(Collecting)
def ingest(
    data: Annotated[str, typer.Argument(help="A file, folder or glob.")],
    out: Annotated[str | None, typer.Option(help="The folder for the tables.")] = None,
    config: Config = None,
    **flags: Any,
) -> None:
    """Only read and clean the data: write the input tables, and say what was found."""
    settings = gather(Settings, config, data=data, out=out, **flags)

    from rich.console import Console

    from cassim.cli.ingest_summary import print_ingest_summary
    from cassim.pipeline.runner.runner import Runner

    runner = Runner(settings)
    runner.make("collection")
    print_ingest_summary(runner.load("collection"), Console())
