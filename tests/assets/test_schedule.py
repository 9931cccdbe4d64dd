from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from dagster import build_schedule_context
from operating import forecast, quick

from cassim.assets.build import standalone
from cassim.assets.logs import QUIET
from cassim.pipeline.serving.served import roll_back, served_version
from cassim.pipeline.settings import Settings
from cassim.pipeline.simulate.simulator import simulate
from cassim.pipeline.storage.versions import list_versions

START = datetime(2020, 1, 1, tzinfo=UTC)


def tick(settings, time):
    """Evaluate the schedule as the daemon does. Returns the reason that it skipped, or the result of its run."""
    definitions = standalone(settings)
    schedule = definitions.resolve_schedule_def("quarterly_retraining")
    with build_schedule_context(None, time, repository_def=definitions.get_repository_def()) as context:
        evaluation = schedule.evaluate_tick(context)
    if evaluation.skip_message:
        return evaluation.skip_message
    (request,) = evaluation.run_requests
    job = definitions.resolve_job_def(schedule.job_name)
    return job.execute_in_process({**request.run_config, **QUIET}, raise_on_error=False)


def checks(result):
    return {check.check_name: check for check in result.get_asset_check_evaluations()}


def profiled(version):
    return set(version.user_ids.gather(version.world.profiles.user))


def test_two_years_of_drifting_data_through_the_schedule(tmp_path):
    simulated = simulate(users=300, messages=1200, days=731, drift=0.8, arrivals=0.4, texts=False)
    settings = quick(tmp_path, profile_window="90d")
    out, data = Path(settings.out), Path(settings.data)
    times = pl.datetime_range(START, START.replace(year=2022, month=4), "1q", closed="right", eager=True).to_list()

    def collect_until(time):
        data.mkdir(exist_ok=True)
        simulated.posts.filter(pl.col("posted_at") < time).write_parquet(data / "posts.parquet")
        simulated.shares.filter(pl.col("shared_at") < time).write_parquet(data / "shares.parquet")
        simulated.follows.sink_parquet(data / "follows.parquet")

    collect_until(times[0])
    assert tick(settings, times[0]).success
    served, forecasts = [served_version(out)], {}
    unattended = Settings(out=settings.out)  # all else comes from the served version
    for time in times[1:8]:
        collect_until(time)
        if time == times[4]:
            refused = tick(Settings(out=settings.out, budget=1), time)
            assert not refused.success
            assert not checks(refused)["promotion_gate"].passed
            assert f"clearly worse than {served[-1].name}" in checks(refused)["promotion_gate"].description
            assert served_version(out) == served[-1]
            continue
        if time == times[7]:
            assert roll_back(out) == served[-2]
            assert forecast(out) == forecasts[served[-2].name]
            rolled_back = served.pop()
        result = tick(unattended, time)
        assert result.success
        assert all(check.passed for check in checks(result).values())
        served.append(served_version(out))
        forecasts[served[-1].name] = forecast(out)

    assert list_versions(out) == ([*served[:-1], rolled_back, served[-1]], [])
    assert [(time - each.as_of).days for time, each in zip(np.delete(times, [4, 6, 8]), served, strict=True)] == [0] * 6
    for old, new in pairwise(served):
        assert new.manifest.settings["previous"] == old.name
        assert f"not clearly worse than {old.name}" in new.manifest.comparison.verdict
        before, after = old.world.profiles, new.world.profiles
        assert len(after.ends) > len(before.ends)
        assert np.array_equal(after.vectors[after.snapshot < len(before.ends)], before.vectors)
        adopters = set(simulated.shares.filter(pl.col("shared_at") <= new.as_of)["user_id"])
        assert adopters - profiled(old)
        assert adopters <= profiled(new)

    collect_until(times[8])  # the files are written again, but nothing has happened
    assert tick(unattended, times[8]).startswith("No new data")


def test_the_schedule_takes_simulated_data_only_when_asked(tmp_path):
    assert tick(Settings(out=str(tmp_path)), START).startswith("No data is set")
    assert list(tmp_path.iterdir()) == []

    schedule = standalone(Settings(out=str(tmp_path), allow_simulated=True)).schedules[0]
    request = schedule(build_schedule_context(None, START))
    assert request.run_config["resources"]["cassim"]["config"]["data"] is None
    assert request.run_config["resources"]["cassim"]["config"]["as_of"] is None
