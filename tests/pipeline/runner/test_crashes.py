"""Real processes, really killed or out of room."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from mishaps import promote_until, run_together, train_under_size_limits, train_until_killed
from operating import (
    changed,
    contents,
    exit_code,
    forecast,
    processes,
    quick,
    simulation,
    start,
    train,
)

from cassim.model.nn import training
from cassim.pipeline.runner.runner import Runner
from cassim.pipeline.runner.stages import stages_for
from cassim.pipeline.storage import store
from cassim.pipeline.storage.versions import list_versions


def assert_whole(out):
    for stage in stages_for("served_model"):
        for file in stage.files:
            assert store.stamp_of(out / file)
            store.read(out / file)
    versions, problems = list_versions(out)
    assert problems == []
    for version in versions:
        version.verify()


def hidden_files(out):
    return [path for path in out.rglob(".*") if not path.name.startswith(".cassim")]


def test_a_kill_at_every_write_keeps_the_served_model_and_the_run_resumes(trained, tmp_path):
    out, journal = Path(trained.out), tmp_path / "journal"
    old = forecast(out)
    simulation(2).write_tables(tmp_path / "data")
    settings = quick(tmp_path)
    train(changed(settings, out=str(tmp_path / "unbroken")))
    new = forecast(tmp_path / "unbroken")
    journal.touch()

    while (code := exit_code(train_until_killed, settings, journal)) == -signal.SIGKILL:
        killed_at = journal.read_text().splitlines()[-1]
        assert hidden_files(out)
        assert_whole(out)
        assert forecast(out) == (new if killed_at == "served_model.json" else old), killed_at

    assert code == 0
    files = {file for stage in stages_for("served_model") for file in stage.files}
    in_promotion = {f"models/{new[0]}/weights.safetensors", f"models/{new[0]}", "models/served.json"}
    assert set(journal.read_text().splitlines()) > files | in_promotion
    assert forecast(out) == new != old
    assert hidden_files(out) == []


def test_killed_training_resumes_from_its_last_epoch_to_the_same_forecasts(trained, tmp_path, monkeypatch):
    settings, journal = changed(trained, model="cassim", epochs=3), tmp_path / "journal"
    shutil.copytree(trained.out, tmp_path / "unbroken")
    saved, save = [], training.save_checkpoint
    monkeypatch.setattr(training, "save_checkpoint", lambda *args: (saved.append(len(args[-1])), save(*args)))
    train(changed(settings, out=str(tmp_path / "unbroken")))
    assert saved[:4] == [1, 2, 3, 1]  # the fit, and the refit

    journal.touch()
    assert exit_code(train_until_killed, settings, journal, "checkpoints") == -signal.SIGKILL
    saved.clear()
    Runner(settings).run(stages_for("trained_model")[-1])
    assert saved == [2, 3]
    assert exit_code(train_until_killed, settings, journal, "models") == -signal.SIGKILL
    saved.clear()
    assert train(settings) == ["release"]
    assert saved == []  # the refit was over when the kill came

    assert forecast(settings.out) == forecast(tmp_path / "unbroken")
    assert contents(Path(settings.out, "checkpoints")) == {}


def test_a_file_size_limit_is_one_sentence_for_every_kind_of_file(trained, tmp_path):
    out, results = Path(trained.out), processes.Queue()
    old = forecast(out)
    simulation(2).write_tables(tmp_path / "data")
    assert exit_code(train_under_size_limits, quick(tmp_path), [50, 2_000, 100_000], results) == 0

    for message, file in zip(results.get(), ["raw_data.json", "posts.parquet", "world.safetensors"], strict=True):
        assert message == f"There is no room to write {out / file} (File too large): make some, and run again."
    assert_whole(out)
    assert hidden_files(out) == []
    assert forecast(out) == old
    assert train(quick(tmp_path))[0] == "build_world"
    assert forecast(out) != old


FULL_DISK = """
mount -t tmpfs -o size=$1 tmpfs disk && cp -r out disk/ || exit 77
"$2" -c 'from cassim.cli.main import main; main()' run --config settings.toml --out disk/out --threshold 9
status=$?
cp -r disk/out after && exit $status
"""


def test_a_disk_that_fills_during_a_promotion(trained, tmp_path):
    out = Path(trained.out)
    (tmp_path / "disk").mkdir()
    probe = ["unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", tmp_path / "disk"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("cannot mount a small file system here")
    given = trained.model_dump(exclude_unset=True)
    (tmp_path / "settings.toml").write_text("".join(f"{name} = {value!r}\n" for name, value in given.items()))
    pages = sum(-(-len(content) // 4096) for content in contents(out).values())
    room = (out / "world.safetensors").stat().st_size * 3 // 4  # less than a version needs

    command = ["unshare", "-rm", "sh", "-c", FULL_DISK, "sh", str(4096 * pages + room), sys.executable]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("cassim: There is no room to write disk/out/")
    assert "No space left on device" in result.stderr
    assert_whole(tmp_path / "after")
    assert hidden_files(tmp_path / "after") == []
    assert forecast(tmp_path / "after") == forecast(out)


def test_two_runs_on_one_new_folder_take_turns(tmp_path):
    barrier, runs, alone = processes.Barrier(2), [], {}
    for seed in (0, 2):
        simulation(seed).write_tables(tmp_path / f"data{seed}")
        runs.append(quick(tmp_path, data=str(tmp_path / f"data{seed}")))
        train(changed(runs[-1], out=str(tmp_path / f"alone{seed}")))
        name, alone[name] = forecast(tmp_path / f"alone{seed}")

    for process in [start(run_together, settings, barrier) for settings in runs]:
        process.join()
        assert process.exitcode == 0

    versions, _ = list_versions(tmp_path / "out")
    assert dict(forecast(version.folder) for version in versions) == alone
    current = [{Runner(run).is_current(stage) for stage in stages_for("served_model")} for run in runs]
    assert current in ([{True}, {False}], [{False}, {True}])


def test_forecasts_during_promotions_each_come_from_one_whole_version(trained):
    stop, seen = processes.Event(), []
    promoter = start(promote_until, trained, stop)
    try:
        while len({name for name, _ in seen}) < 4:
            assert promoter.is_alive()
            seen.append(forecast(trained.out))
    finally:
        stop.set()
        promoter.join()

    assert promoter.exitcode == 0
    expected = dict(forecast(Path(trained.out, "models", name)) for name in dict(seen))
    assert all(expected[name] == forecasts for name, forecasts in seen)
    assert len({str(forecasts) for forecasts in expected.values()}) > 1
