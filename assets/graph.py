"""Which tables are assets, which stages make each, and the fewest edges that join them."""

from functools import cache

from cassim.pipeline.runner.stage import Stage
from cassim.pipeline.runner.stages import PRODUCER

# For each asset with pictures: the file of figures that holds them, and their names.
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
SUMMARISES = {"topics": {"message_topics"}}  # one stage writes both, the first from the second
ASSETS = [table for table, stage in PRODUCER.items() if stage.group != "figures"]


def stages_of(asset: str) -> list[Stage]:
    """What its step runs: the figures that it reads, its own stage, and the figures that it shows."""
    read = [table for table in PRODUCER[asset].inputs if table not in ASSETS]
    shown = [PICTURES[asset][0]] if asset in PICTURES else []
    return [PRODUCER[table] for table in (*read, asset, *shown)]


def inputs_of(asset: str) -> set[str]:
    """The assets that its step reads and does not make itself, and those that it summarises."""
    stages = stages_of(asset)
    made = {table for stage in stages for table in stage.outputs}
    read = {table for stage in stages for table in stage.inputs}
    return (read - made) | SUMMARISES.get(asset, set())


@cache
def upstream_of(asset: str) -> set[str]:
    return inputs_of(asset).union(*map(upstream_of, inputs_of(asset)))


def parents_of(asset: str) -> list[str]:
    """Its inputs, less those that a longer path implies: the transitive reduction."""
    inputs = inputs_of(asset)
    return sorted(inputs.difference(*map(upstream_of, inputs)))
