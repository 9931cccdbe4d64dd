"""Small real runs for the tests of operations, in this process or in others that start quickly."""

import multiprocessing
import shutil
from functools import cache

import pytest

from cassim.pipeline.run import runner
from cassim.pipeline.run.stages import PRODUCER, STAGES
from cassim.pipeline.serve.predictor import Predictor
from cassim.pipeline.settings import Settings
from cassim.pipeline.simulate.simulator import simulate
from cassim.pipeline.sources import Frames

QUICK = {"observe": "1h", "horizon": "7d", "profile_window": "180d", "model": "naive", "permutations": 39}
QUICK |= {"epochs": 2, "budget": 32, "device": "cpu"}

# Polars does not survive a fork once it has worked, so children are forked from a server that has only imported.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["pytest", "torch._dynamo", "cassim.cli.main", "cassim.assets.launch", "cassim.model.published"]
)
KEPT = {}


@cache
def simulation(seed=0):
    return simulate(users=200, messages=300, texts=False, seed=seed)


def quick(folder, **changes):
    """Settings for the data in `folder`/data and the output in `folder`/out."""
    return Settings(**{"data": str(folder / "data"), "out": str(folder / "out")} | QUICK | changes)


def stages_before(table):
    """The stages that a table needs, its own included, in order."""
    wanted = [PRODUCER[table]]
    for stage in wanted:
        wanted += [PRODUCER[each] for each in stage.inputs if PRODUCER[each] not in wanted]
    return [stage for stage in STAGES if stage in wanted]


def model_tables():
    return [table for stage in stages_before("served_model") for table in stage.outputs]


def train(settings):
    """Bring the served model up to date without Dagster. Returns the names of the stages that had to run."""
    run = runner.Runner(settings)
    return [stage.name for stage in stages_before("served_model") if run.run(stage)]


@pytest.fixture
def trained(tmp_path, tmp_path_factory):
    """Settings whose output folder is this test's own copy of a finished run. The data is shared: leave it alone."""
    if not KEPT:
        folder = KEPT["folder"] = tmp_path_factory.mktemp("trained")
        simulation().write_tables(folder / "data")
        train(quick(folder))
    shutil.copytree(KEPT["folder"] / "out", tmp_path / "out")
    return quick(KEPT["folder"], out=str(tmp_path / "out"))


def changed(settings, **changes):
    return settings.model_copy(update=changes)


def live_messages():
    posts = simulation(1).posts.tail(8)
    return Frames(posts, simulation(1).shares.join(posts, on="message_id", how="semi"))


def forecast(folder):
    """The version's name, and its forecasts of some fixed messages in a form that `==` compares exactly."""
    found = Predictor(folder, device="cpu").predict(live_messages(), age="1h")
    return found.about["version"], (found.sizes.rows(), found.adopters.rows())


def start(function, *arguments):
    """Call a function of this module, or of another in tests/, in a new process."""
    process = processes.Process(target=call_as_same_code, args=(runner.code_version(), function, arguments))
    process.start()
    return process


def call_as_same_code(version, function, arguments):
    runner.code_version = lambda: version  # so that saving a source file during the tests does not fail them
    function(*arguments)


def exit_code(function, *arguments):
    process = start(function, *arguments)
    process.join()
    return process.exitcode


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
