"""`run` and `predict` where the system behaves as Windows does, and wherever Ctrl-C finds them."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path, PureWindowsPath

import polars as pl
import pytest
from operating import QUICK, flags, live_messages, simulation, write_frames

from cassim.assets import launch
from cassim.pipeline.serving.predictor import Predictor
from cassim.pipeline.storage import store
from cassim.pipeline.storage.files import is_within


@pytest.mark.skipif(sys.platform != "linux", reason="the simulation reads /proc")
def test_run_and_predict_under_simulated_rules_of_windows(tmp_path):
    simulation().write_tables(tmp_path / "data")
    write_frames(live_messages(), tmp_path / "live")
    python = [sys.executable, Path(__file__).parents[1] / "windows.py"]
    for arguments in (
        ["run", tmp_path / "data", "--out", tmp_path / "输出", *flags(**QUICK)],
        ["predict", tmp_path / "live", "--from", tmp_path / "输出", "--out", tmp_path / "预测", "--age", "1h"],
    ):
        ended = subprocess.run(
            [*python, *arguments], env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
        )
        assert ended.returncode == 0, ended.stderr.decode("cp1252")
    assert len(pl.read_parquet(tmp_path / "预测/sizes.parquet")) == 8


def test_windows_paths_lie_within_their_folders():
    class Resolved(PureWindowsPath):
        def resolve(self):
            return self

    assert is_within(Resolved(r"C:\Runs\out\posts.csv"), Resolved(r"c:\runs\out"))
    assert not is_within(Resolved(r"C:\runs\outer\posts.csv"), Resolved(r"C:\runs\out"))


@pytest.fixture
def in_the_foreground():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def press_ctrl_c(*_, **__):
    signal.raise_signal(signal.SIGINT)


def press_ctrl_c_in_an_extension(*_, **__):
    with suppress(KeyboardInterrupt):
        press_ctrl_c()
    raise ImportError("initialization failed")


@pytest.mark.parametrize(
    ("owner", "name", "press"),
    [
        (launch, "standalone", press_ctrl_c_in_an_extension),
        (launch.Runner, "claim", press_ctrl_c),  # while Dagster makes the resource
        (store, "write", press_ctrl_c),  # in a step
    ],
)
@pytest.mark.usefixtures("in_the_foreground")
def test_ctrl_c_ends_a_run_quietly(cli, tmp_path, monkeypatch, owner, name, press):
    simulation().write_tables(tmp_path / "data")
    monkeypatch.setattr(owner, name, press)
    assert cli("run", tmp_path / "data", "--out", tmp_path / "out", *flags(**QUICK))[0] == 130


@pytest.mark.usefixtures("in_the_foreground")
def test_ctrl_c_ends_predict_quietly(cli, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(Predictor, "predict", press_ctrl_c)
    assert cli("predict", trained.data, "--from", trained.out, "--out", tmp_path / "forecast")[0] == 130


@pytest.mark.parametrize("press", ["press()", "type('Finalized', (), {'__del__': press})()"])
def test_ctrl_c_during_the_first_imports_prints_nothing(press):
    script = f"""
import signal, sys
press = lambda *_: signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, about: event == "import" and about[0] == "typer" and {press})
from cassim.cli.main import main
main()
"""
    ended = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (130, "")
