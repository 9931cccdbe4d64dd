"""A real Dask scheduler and two workers, on loopback."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import polars as pl
import psutil
import pytest
from distributed import Client
from operating import flags, free_port, simulation, wait_for
from polars.testing import assert_frame_equal
from tiny_encoder import build_tiny_encoder

from cassim.assets import cluster
from cassim.assets.launch import run_benchmark
from cassim.pipeline.benchmark import steps
from cassim.pipeline.benchmark.settings import BenchmarkSettings
from cassim.pipeline.runner.runner import Runner
from cassim.pipeline.settings import Settings
from cassim.pipeline.text import encoder

DASK = str(Path(sys.executable).with_name("dask"))
LOCAL = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
WINDOWS = {"observe": "1h", "horizon": "7d", "profile_window": "180d", "device": "cpu"}


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("dask"), free_port()
    address = f"tcp://127.0.0.1:{port}"
    commands = [["scheduler", "--port", str(port)], *[["worker", address, "--nthreads", "1"]] * 2]
    with ExitStack() as running:
        log = running.enter_context((folder / "log").open("w"))
        for command in commands:
            process = subprocess.Popen(
                [DASK, *command, *LOCAL], cwd=folder, stdout=log, stderr=log, start_new_session=True
            )
            running.callback(process.wait)
            running.callback(os.killpg, process.pid, signal.SIGKILL)
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, 120)
            yield address, client, process


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("cluster"), simulation()
    texts = pl.Series([f"message {row} about {'abc'[row % 3] * 9}" for row in range(len(made.posts))])
    replace(made, posts=made.posts.with_columns(text=texts)).write_tables(folder / "data")
    return {"data": str(folder / "data"), "encoder": str(build_tiny_encoder(folder / "encoder"))} | WINDOWS


def test_a_benchmark_gives_the_same_tables_though_a_worker_is_killed(scheduler, data, tmp_path, monkeypatch):
    address, client, process = scheduler
    design = {"studies": ["models"], "models": ["naive", "ridge"], "windows": ["1x"], "seeds": 2, "trials": 0}
    here, there = (BenchmarkSettings(**data, **design, out=str(tmp_path / name)) for name in ("here", "there"))
    run_benchmark(here)
    for module, name in ((steps, "in_own_process"), (encoder, "Encoder")):
        monkeypatch.setattr(module, name, lambda *_: pytest.fail("this is the cluster's work"))
    workers = set(client.run(os.getpid).values())

    def training_worker():
        for child in psutil.process_iter(["ppid", "cmdline"], ad_value=[]):  # skips those that end meanwhile
            if "forkserver" in " ".join(child.info["cmdline"]) and child.info["ppid"] in workers:
                return child.info["ppid"]

    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_benchmark, there, address)
        busy = wait_for(process, lambda: running.done() or training_worker())
        assert not running.done(), running.result()
        os.kill(busy, signal.SIGKILL)
        running.result()

    assert len(list((tmp_path / "there/cache").glob("*/*"))) == 2
    for table in ("prepared/time_1x/embeddings", "tables/table_1", "tables/table_4", "tables/differences"):
        assert_frame_equal(*(pl.read_parquet(tmp_path / name / f"{table}.parquet") for name in ("here", "there")))


def test_a_step_that_fails_says_why(scheduler, data, tmp_path):
    runner = Runner(Settings(**data | {"encoder": str(tmp_path)}, out=str(tmp_path / "out")))
    runner.make("posts")
    with pytest.raises(cluster.CassimError, match=r"A step failed on the cluster.*could not be loaded"):
        cluster.embed_on_cluster(runner, scheduler[0])


def test_an_absent_scheduler_is_one_sentence(cli, data, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    given = {name: value for name, value in data.items() if name != "data"}
    status, _ = cli("run", data["data"], *flags(**given, out=tmp_path, cluster=f"tcp://127.0.0.1:{free_port()}"))
    assert "Cannot reach a Dask scheduler" in status
