from dagster import AssetKey
from operating import changed

from cassim.assets.build import standalone
from cassim.assets.logs import QUIET
from cassim.assets.namespace import Namespace
from cassim.pipeline.runner.runner import Runner
from cassim.pipeline.runner.stages import PRODUCER


def test_a_runs_config_changes_only_the_settings_that_it_names(trained):
    location = changed(trained, as_of="2020-10-01T00:00:00", without=["content"])
    job = standalone(location).resolve_implicit_global_asset_job_def()
    selection = [AssetKey(table) for table in PRODUCER["posts"].outputs]

    partial = {"resources": {"cassim": {"config": {"timezone": "Asia/Tokyo"}}}}
    job.execute_in_process(partial | QUIET, asset_selection=selection)
    assert Runner(changed(location, timezone="Asia/Tokyo")).is_current(PRODUCER["posts"])

    job.execute_in_process(Namespace().run_config(trained) | QUIET, asset_selection=selection)  # unsets as_of
    assert Runner(trained).is_current(PRODUCER["posts"])
