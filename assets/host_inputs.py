"""Taking the input tables from a host deployment's own assets."""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from cassim.assets.failures import plain_failures
from cassim.assets.namespace import Namespace
from cassim.assets.sensors import ingestion_job
from cassim.model.errors import CassimError
from cassim.pipeline.ingest.frames import Frames
from cassim.pipeline.ingest.readers.plain import as_polars
from cassim.pipeline.runner.retraining import continue_served
from cassim.pipeline.settings import Settings
from cassim.pipeline.storage.store import digest

HOST_TABLES = "host_tables"
HostAsset = str | Sequence[str] | dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition


def host_keys(inputs: Mapping[str, HostAsset]) -> dict[str, dg.AssetKey]:
    if "shares" not in inputs or not inputs.keys() <= set(Frames._fields):
        raise CassimError(
            f"inputs names {', '.join(inputs) or 'nothing'}: give shares, and any of posts, follows and users."
        )
    return {table: key_of(given) for table, given in inputs.items()}


def key_of(given: HostAsset) -> dg.AssetKey:
    if isinstance(given, dg.AssetSpec | dg.AssetsDefinition):
        return given.key
    return dg.AssetKey.from_user_string(given) if isinstance(given, str) else dg.AssetKey.from_coercible(given)


def host_tables_asset(namespace: Namespace, keys: Mapping[str, dg.AssetKey]) -> dg.AssetsDefinition:
    @dg.asset(
        key=namespace.key(HOST_TABLES),
        ins={table: dg.AssetIn(key) for table, key in keys.items()},
        description="A copy of the input tables, as their own IO managers load them.",
        group_name=namespace.name("raw_tweets"),
        required_resource_keys={namespace.resource},
    )
    def copy_tables(context: dg.AssetExecutionContext, **tables: Any) -> dg.MaterializeResult:
        with plain_failures():
            frames = {table: as_polars(value, keys[table].to_user_string()) for table, value in tables.items()}
            namespace.runner(context).take_frames(Frames(**frames))
        return dg.MaterializeResult()

    return copy_tables


def host_tables_sensor(
    settings: Settings, namespace: Namespace, keys: Mapping[str, dg.AssetKey]
) -> dg.SensorDefinition:
    @namespace.sensor("new_data", ingestion_job(namespace, HOST_TABLES))
    def new_data(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Ingests the input tables when one has been materialized, and embeds the texts that are new."""
        latest = context.instance.get_latest_materialization_events(list(keys.values()))
        times = [event.timestamp for key in keys.values() if (event := latest.get(key))]
        if not times or digest(times) == context.cursor:
            return dg.SkipReason("No input table has been materialized since the last ingestion.")
        with plain_failures():
            request = dg.RunRequest(digest(times), namespace.run_config(continue_served(settings)))
        context.update_cursor(digest(times))
        return request

    return new_data
