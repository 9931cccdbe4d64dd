"""Figure 6: CasSIM's accuracy along each sweep."""

import math

from cassim.pipeline.benchmark.design import CASSIM
from cassim.pipeline.benchmark.results import Mean
from cassim.pipeline.benchmark.table import Table
from cassim.pipeline.report.canvas import Figure, panels
from cassim.pipeline.report.style import model_style

AXES = {"layers": "layers", "history": "history in a profile snapshot", "age": "age added to the profiles"}
SCORES = {"MSLE": "MSLE (log2), lower is better", "MAP@100": "MAP@100, higher is better"}
ABSENT = Mean(math.nan, None)


def sweep_figure(table: Table | None) -> Figure | None:
    if table is None or "MSLE" not in table.header:
        return None
    sweeps = list(dict.fromkeys(str(row["sweep"]) for row in table.rows))
    canvas, grid = panels(5, len(sweeps), len(SCORES), sharex="col", sharey="row")
    places = ((score, sweep) for score in SCORES for sweep in sweeps)
    for (score, sweep), axes in zip(places, grid, strict=True):
        rows = [row for row in table.rows if row["sweep"] == sweep]
        means = [mean if isinstance(mean := row[score], Mean) else ABSENT for row in rows]
        values, spreads = [mean.value for mean in means], [mean.sd or 0 for mean in means]
        axes.errorbar(range(len(rows)), values, spreads, capsize=3, **model_style(CASSIM))
        axes.set_xticks(range(len(rows)), [str(row["value"]) for row in rows])
        axes.set(xlabel=AXES[sweep], ylabel=SCORES[score])
        axes.label_outer()
    caption = "CasSIM's mean score on the test messages. Bars reach one standard deviation between seeds."
    return Figure("Figure 6: layers, history and the age of profiles", caption, table.numbers(), canvas)
