"""The `cassim` command. Each verb imports what it needs when it runs, so that `--help` is instant."""

import atexit
import gc
import logging
import sys

import typer

from cassim.cli import forecasting, operations, privacy, study, training
from cassim.model.errors import CassimError
from cassim.model.progress import log
from cassim.model.remote import storage_errors

app = typer.Typer(
    help="Forecast how many people will share a message, and who.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (training.run, forecasting.predict, training.ingest, study.benchmark):
    app.command()(command)
for command in (operations.retrain, operations.models, operations.rollback, operations.ui, privacy.forget):
    app.command()(command)


def main() -> None:
    atexit.register(gc.freeze)  # else the exit spends most of a second searching torch's modules for garbage
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app()
    except CassimError as error:
        sys.exit(f"cassim: {error}")
    except storage_errors() as error:
        sys.exit(f"cassim: Cannot read or write a file: {error}")
