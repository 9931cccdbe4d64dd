"""The verb that compares models."""

from typing import Any

import typer
from pydantic import create_model

from cassim.cli.flags import Cluster, Config, Data, with_flags
from cassim.model.errors import CassimError
from cassim.pipeline.benchmark.settings import UNUSED, BenchmarkSettings
from cassim.pipeline.settings import Settings, gather

# The benchmark's own settings come first in the help.
FIELDS = sorted(BenchmarkSettings.model_fields.items(), key=lambda item: item[0] in Settings.model_fields)
FLAGS: dict[str, Any] = {name: (field.annotation, field) for name, field in FIELDS if name not in UNUSED}


@with_flags(create_model("BenchmarkFlags", **FLAGS))
def benchmark(data: Data = None, config: Config = None, cluster: Cluster = None, **flags: Any) -> None:
    """Run the paper's evaluation: every model over windows and seeds, with ablations and sweeps. It resumes."""
    settings = gather(BenchmarkSettings, config, data=data, **flags)
    if settings.data is None:
        typer.echo("No data was given, so this benchmark uses simulated tweets.")

    from cassim.assets.launch import run_benchmark
    from cassim.pipeline.benchmark.fitting import FAILED, SCORED
    from cassim.pipeline.benchmark.publish import PAGE

    benchmark = run_benchmark(settings, cluster)
    unscored = [(variant, fit.outcome) for (variant, _), fit in benchmark.fits.items() if fit.outcome.status != SCORED]
    for variant, outcome in dict.fromkeys(unscored):
        typer.echo(f"{variant.name} on {variant.setup.name}, {outcome.status}: {outcome.reason}")
    scored = len(benchmark.fits) - len(unscored)
    typer.echo(f"{scored} of {len(benchmark.fits)} trainings were scored. The tables and {PAGE} are in {benchmark.out}")
    if any(outcome.status == FAILED for _, outcome in unscored):
        raise CassimError("Some trainings failed. Running the command again repeats only those.")
