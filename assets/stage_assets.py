"""One step for each stage, with an asset for each file that it writes."""

from collections.abc import Iterator, Sequence

import dagster as dg

from cassim.assets.failures import plain_failures
from cassim.assets.graph import parents_of, stages_of
from cassim.assets.logs import forwarding_logs
from cassim.assets.metadata import describe
from cassim.assets.namespace import Namespace
from cassim.pipeline.runner.retraining import NothingNew
from cassim.pipeline.runner.stage import Stage
from cassim.pipeline.runner.stages import STAGES


def stage_asset(stage: Stage, namespace: Namespace, first: Sequence[str]) -> dg.AssetsDefinition:
    """The assets in `first` come before a stage that has no inputs."""
    specs = [
        dg.AssetSpec(
            namespace.key(table),
            deps=map(namespace.key, parents_of(table) or first),
            description=stage.files[file],
            group_name=namespace.name(stage.group),
            kinds={file.rpartition(".")[2]},
            skippable=True,
        )
        for table, file in stage.outputs.items()
    ]

    @dg.multi_asset(
        name=namespace.name(stage.name),
        specs=specs,
        required_resource_keys={namespace.resource},
        can_subset=True,
        # In the listed order, so that unsuitable windows are refused before hours of embedding, and a model that a
        # gate refuses has its report.
        op_tags={"dagster/priority": str(-STAGES.index(stage))},
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult]:
        runner = namespace.runner(context)
        if isinstance(runner, NothingNew):
            context.log.info(str(runner))
            return
        tables = [table for table in stage.outputs if namespace.key(table) in context.selected_asset_keys]
        with plain_failures(), forwarding_logs(context.log):
            computed = [each for table in tables for each in stages_of(table) if runner.run(each)]
        version = dg.DataVersion(runner.fingerprint(stage))
        for table in tables:
            metadata = describe(runner, table) | {"computed": stage in computed}
            yield dg.MaterializeResult(asset_key=namespace.key(table), metadata=metadata, data_version=version)

    return materialize
