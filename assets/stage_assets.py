"""One asset for each file that a stage writes."""

from collections.abc import Iterator, Sequence

from dagster import (
    AssetExecutionContext,
    AssetKey,
    AssetsDefinition,
    AssetSpec,
    DataVersion,
    MaterializeResult,
    multi_asset,
)

from cassim.assets.logs import forwarding_logs
from cassim.assets.metadata import describe
from cassim.assets.namespace import Namespace
from cassim.assets.resource import plain_failures
from cassim.pipeline.runner.retraining import NothingNew
from cassim.pipeline.runner.stage import Stage
from cassim.pipeline.runner.stages import STAGES


def stage_asset(stage: Stage, namespace: Namespace, after: Sequence[AssetKey] = ()) -> AssetsDefinition:
    specs = [
        AssetSpec(
            namespace.key(table),
            deps=[*map(namespace.key, stage.inputs), *after],
            description=stage.files[file],
            group_name=namespace.name(stage.group),
            kinds={file.rpartition(".")[2]},
            skippable=True,
        )
        for table, file in stage.outputs.items()
    ]

    # In the listed order, so that unsuitable windows are refused before hours of embedding.
    order = {"dagster/priority": str(-STAGES.index(stage))}

    @multi_asset(
        name=namespace.name(stage.name),
        specs=specs,
        required_resource_keys={namespace.resource},
        can_subset=True,
        op_tags=order,
    )
    def materialize(context: AssetExecutionContext) -> Iterator[MaterializeResult]:
        runner = namespace.runner(context)
        if isinstance(runner, NothingNew):
            context.log.info(str(runner))
            return
        with plain_failures(), forwarding_logs(context.log):
            computed = runner.run(stage)
        version = DataVersion(runner.fingerprint(stage))
        for key in sorted(context.selected_asset_keys):
            metadata = describe(runner, key.path[-1]) | {"computed": computed}
            yield MaterializeResult(asset_key=key, metadata=metadata, data_version=version)

    return materialize
