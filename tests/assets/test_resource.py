from pathlib import Path

import pytest
from dagster import AssetKey, DagsterInstance
from operating import changed, contents

from cassim.assets.build import standalone
from cassim.assets.failures import BadSetting
from cassim.assets.logs import NO_TELEMETRY, QUIET
from cassim.assets.namespace import Namespace
from cassim.pipeline.runner.runner import Runner
from cassim.pipeline.runner.stages import PRODUCER
from cassim.pipeline.settings import Settings


def test_a_runs_config_changes_only_the_settings_that_it_names(trained):
    location = changed(trained, as_of="2020-10-01T00:00:00", without=["content"])
    job = standalone(location).resolve_implicit_global_asset_job_def()
    selection = [AssetKey(table) for table in PRODUCER["posts"].outputs]

    partial = {"resources": {"cassim": {"config": {"timezone": "Asia/Tokyo"}}}}
    job.execute_in_process(partial | QUIET, asset_selection=selection)
    assert Runner(changed(location, timezone="Asia/Tokyo")).is_current(PRODUCER["posts"])

    job.execute_in_process(Namespace().run_config(trained) | QUIET, asset_selection=selection)  # unsets as_of
    assert Runner(trained).is_current(PRODUCER["posts"])


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model": "gpt"}, "model cannot be 'gpt'"),
        ({"observe": "soon"}, "'soon' is not a duration.*observe"),
        ({"observe": "9d"}, "must be shorter than --horizon"),
        ({"horizon": "9y"}, "No cascade has finished"),
        ({"data": "nowhere"}, "nowhere does not exist"),
        ({"timezone": "Mars", "graph_date": "2020-01-01"}, "'Mars' is not a time zone"),
        ({"previous": "yesterday"}, "no version called yesterday"),
        ({"pseudonymise": True}, "holds real ids"),
    ],
)
def test_a_bad_setting_is_refused_before_there_is_a_run_to_fail(trained, config, cause):
    job, before = standalone(trained).resolve_job_def("retrain"), contents(Path(trained.out))
    with DagsterInstance.ephemeral(settings=NO_TELEMETRY) as instance:
        with pytest.raises(BadSetting, match=cause):
            job.execute_in_process({"resources": {"cassim": {"config": config}}}, instance)
        assert instance.get_runs() == []
    assert contents(Path(trained.out)) == before


def test_the_retrain_job_does_nothing_without_new_data_or_without_any(trained, tmp_path):
    for settings in (trained, Settings(out=str(tmp_path / "empty"))):
        job = standalone(settings).resolve_job_def("retrain")
        result = job.execute_in_process(QUIET)
        assert result.success and not result.get_asset_materialization_events()
