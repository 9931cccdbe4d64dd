"""Writing a study's tables, its figure and its page."""

from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import polars as pl

from cassim.model.errors import CassimError
from cassim.model.files import replacing
from cassim.pipeline.graph import has_undated_follows
from cassim.pipeline.report.labels import name_source, optimism
from cassim.pipeline.report.pages import templates
from cassim.pipeline.run import store
from cassim.pipeline.run.runner import digest
from cassim.pipeline.study.design import all_variants, main_setup, seeds_of
from cassim.pipeline.study.search import SEARCHED
from cassim.pipeline.study.steps import TABLE_FOLDER, Study
from cassim.pipeline.study.table import Table
from cassim.pipeline.study.tabulate import Tabulator

PAGE, RUNS = "benchmark.html", "runs.parquet"
LATEX_STAMP = f"% {store.STAMP} "


def publish(study: Study) -> Path:
    """Returns the path of the page."""
    from cassim.pipeline.report.canvas import save_figures
    from cassim.pipeline.study.figure import sweep_figure

    settings, runs, tables = study.settings, list_runs(study), Tabulator(study).tables()
    fingerprint = digest([fit.fingerprint for fit in study.fits.values()])
    main = study.preparation.prepare(main_setup(settings))
    assert main
    collection = main.load("collection")
    undated = has_undated_follows(main.load("social_graph", lazy=True))
    source = name_source(collection["source"], optimism(settings.protocol, undated))
    store.write(study.out / RUNS, runs, fingerprint)
    write_tables(study.out / TABLE_FOLDER, tables, source, fingerprint)
    sweeps = next((table for table in tables if table.name == "sweeps"), None)
    figures = save_figures(study.out / "figures", fingerprint, source, figure_6=partial(sweep_figure, sweeps))
    template = templates().from_string(files("cassim.pipeline.study").joinpath(PAGE).read_text(encoding="utf-8"))
    page = template.render(
        settings=settings,
        collection=collection,
        plan=main.load("plan"),
        undated=undated,
        tables=tables,
        figure=figures.get("figure_6"),
    )
    store.write(study.out / PAGE, page, fingerprint)
    return study.out / PAGE


def list_runs(study: Study) -> pl.DataFrame:
    """A row for each variant and seed: what it was, what it cost and its mean scores."""
    rows = []
    for variant in all_variants(study.settings):
        for seed in seeds_of(study.settings):
            fit, setup = study.fit(variant, seed), variant.setup
            row: dict[str, Any] = {
                "protocol": setup.protocol,
                "window": study.preparation.observe(setup),
                "model": variant.model,
            }
            row |= {"without": variant.without, "history": float(setup.history), "age": variant.age, "seed": seed}
            row |= {name: getattr(fit.options, name, None) for name in ("layers", *SEARCHED)} | fit.outcome._asdict()
            if (scores := fit.scores()) is not None:
                row |= scores.select(pl.len().alias("messages"), pl.exclude("message_id").mean()).row(0, named=True)
            rows.append(row)
    return pl.DataFrame(rows, infer_schema_length=None).cast({"without": pl.String, "reason": pl.String})


def write_tables(folder: Path, tables: list[Table], source: str, fingerprint: str) -> None:
    """Tables of studies that are no longer asked for go, so that old and new results never mix."""
    for path in list(folder.glob("*")):
        if path.stem not in {table.name for table in tables} and is_ours(path):
            path.unlink()
    for table in tables:
        store.write(folder / f"{table.name}.parquet", table.numbers(), fingerprint)
        store.write(folder / f"{table.name}.md", table.markdown(source), fingerprint)
        latex = folder / f"{table.name}.tex"
        if latex.exists() and not is_ours(latex):
            raise CassimError(f"{latex} was not written by cassim: move it away, or choose another --out.")
        with replacing(latex) as written:
            written.write_text(f"{LATEX_STAMP}{fingerprint}\n{table.latex(source)}", encoding="utf-8")


def is_ours(path: Path) -> bool:
    return path.read_bytes().startswith(LATEX_STAMP.encode()) if path.suffix == ".tex" else bool(store.stamp_of(path))
