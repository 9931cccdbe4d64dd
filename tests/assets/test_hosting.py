"""Two instances inside somebody else's Dagster project."""

from datetime import UTC, datetime

import polars as pl
import pytest
from dagster import (
    AssetKey,
    AssetSelection,
    DagsterInstance,
    Definitions,
    InMemoryIOManager,
    asset,
    build_schedule_context,
    build_sensor_context,
    define_asset_job,
    in_process_executor,
)
from operating import QUICK, forecast, simulation

import cassim
from cassim.assets.logs import NO_TELEMETRY, QUIET
from cassim.pipeline.storage.versions import list_versions

CUT = datetime(2020, 10, 1, tzinfo=UTC)


class HostStorage(InMemoryIOManager):
    def __init__(self):
        self.tables = {}

    def handle_output(self, context, obj):
        self.tables[context.asset_key.to_user_string()] = obj

    def load_input(self, context):
        return self.tables[context.asset_key.to_user_string()]


class Host:
    def __init__(self, folder):
        self.until, self.storage = CUT, HostStorage()

        @asset
        def posts():  # under one of our own names, and not in polars
            return simulation().posts.filter(pl.col("posted_at") < self.until).to_pandas()

        @asset(key=["warehouse", "retweets"])
        def retweets():
            return simulation().shares.filter(pl.col("shared_at") < self.until).rename({"user_id": "who"}).to_arrow()

        own = Definitions(
            assets=[posts, retweets],
            jobs=[define_asset_job("retrain", AssetSelection.assets(posts, retweets))],
            resources={"io_manager": self.storage, "cassim": "the host's own"},
            executor=in_process_executor,
        )
        simulation(2).write_tables(folder / "data")
        inputs = {"posts": posts, "shares": "warehouse/retweets"}
        self.definitions = Definitions.merge(
            own,
            cassim.build_definitions("news", out=folder / "news", inputs=inputs, columns=["user_id=who"], **QUICK),
            cassim.build_definitions(["team", "sport"], out=folder / "sport", data=folder / "data", **QUICK),
        )

    def run(self, job, instance, request=None):
        config = {**request.run_config, **QUIET} if request else QUIET
        return self.definitions.resolve_job_def(job).execute_in_process(config, instance)


def test_two_instances_join_a_host_and_follow_its_assets(tmp_path):
    host = Host(tmp_path)
    Definitions.validate_loadable(host.definitions)
    graph = host.definitions.resolve_asset_graph()
    assert graph.get(AssetKey(["news", "host_tables"])).parent_keys == {
        AssetKey("posts"),
        AssetKey(["warehouse", "retweets"]),
    }
    with DagsterInstance.local_temp(overrides=NO_TELEMETRY) as instance:
        host.run("__ASSET_JOB", instance)
        assert host.storage.tables.keys() == {"posts", "warehouse/retweets"}
        assert len(pl.read_parquet(tmp_path / "news/posts.parquet")) == len(host.storage.tables["posts"]) < 300
        assert forecast(tmp_path / "news")[1] != forecast(tmp_path / "sport")[1]

        def tick(cursor):
            with build_sensor_context(instance, cursor=cursor, definitions=host.definitions) as context:
                return host.definitions.resolve_sensor_def("news__new_data").evaluate_tick(context)

        cursor = tick(None).cursor
        assert tick(cursor).run_requests == []
        host.until = datetime(2030, 1, 1, tzinfo=UTC)
        host.run("retrain", instance)
        host.run("news__ingest_and_embed", instance, *tick(cursor).run_requests)
        assert len(pl.read_parquet(tmp_path / "news/posts.parquet")) == 300

        schedule = host.definitions.resolve_schedule_def("news__quarterly_retraining")
        with build_schedule_context(instance, datetime(2021, 4, 1, tzinfo=UTC)) as context:
            result = host.run("news__retrain", instance, *schedule.evaluate_tick(context).run_requests)
    assert {event.asset_key.path[0] for event in result.get_asset_materialization_events()} == {"news"}
    assert [len(list_versions(tmp_path / name)[0]) for name in ("news", "sport")] == [2, 1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"key_prefix": "my news"}, "key prefix cannot be 'my news'"),
        ({"key_prefix": "news", "inputs": {"tweets": "tweets"}}, "give shares"),
        ({"key_prefix": "news", "inputs": {"shares": "shares"}, "data": "files"}, "not both"),
        ({"key_prefix": "news", "epoch": 3}, "no setting called epoch"),
    ],
)
def test_a_mistake_is_named_when_the_definitions_load(arguments, cause):
    with pytest.raises(cassim.CassimError, match=cause):
        cassim.build_definitions(out="out", **arguments)
