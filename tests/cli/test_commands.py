import json
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from operating import simulation
from polars.testing import assert_frame_equal
from tiny_encoder import build_tiny_encoder

import cassim

SMALL = ["--model", "cassim", "--epochs", "1", "--budget", "100", "--layers", "1"]


def command(*arguments, cwd=None):
    program = Path(sys.executable).with_name("cassim")
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, cwd=cwd)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    (folder / "model.py").write_text("raise SystemExit('a file of the user was imported')")
    encoder = build_tiny_encoder(folder / "encoder")
    (folder / "small.toml").write_text(
        f"simulated-users = 300\nsimulated_messages = 300\nencoder = '{encoder}'\nbudget = 7"
    )
    return folder, command("run", "--out", "out", "--config", "small.toml", *SMALL, cwd=folder)


def test_without_data_run_goes_from_simulated_tweets_to_scores_and_says_so(demo):
    folder, done = demo
    assert done.returncode == 0, done.stderr
    assert "simulated" in done.stdout and "MSLE (log2)" in done.stdout
    metrics = json.loads((folder / "out/metrics.json").read_text())
    assert metrics["simulated"] and metrics["log_base"] == 2 and list(metrics["scores"]) == ["cassim", "naive"]
    for scores in metrics["scores"].values():
        assert all(scores[name] > 0 for name in ("msle", "mape", "recall100", "map100", "precision_0", "f1_50"))
    assert len(pl.read_parquet(folder / "out/topics.parquet")) > 1
    assert (folder / "out/report.html").exists()


def test_predict_agrees_with_the_python_api_and_answers_questions(demo):
    folder, _ = demo
    (folder / "users.csv").write_text(
        "\ufeffuser_id,note\r\n"
        + "".join(f"{user},x\r\n" for user in pl.read_parquet(folder / "out/users.parquet")["user_id"])
    )
    done = command(
        "predict",
        "out/simulated/tweets.jsonl",
        "--from",
        "out",
        "--out",
        "live",
        "--age",
        "1h",
        "--audience",
        "users.csv",
        cwd=folder,
    )
    assert done.returncode == 0, done.stderr
    assert "trained on simulated data" in done.stdout
    sizes, found = (
        pl.read_parquet(folder / "live/sizes.parquet"),
        cassim.predict(folder / "out/simulated", folder / "out", age="1h"),
    )
    assert_frame_equal(sizes.select(found.sizes.columns), found.sizes, rel_tol=1e-4)
    assert (sizes["audience_observed"] == sizes["observed"]).all()
    assert (
        pl.read_parquet(folder / "live/adopters.parquet")["message_id"].value_counts()["count"].max() == 100
    )  # the flag wins


def test_the_encoder_may_move_but_not_change(demo, tmp_path):
    folder, _ = demo
    moved = shutil.copytree(folder / "encoder", tmp_path / "moved")
    live = cassim.Frames(pl.read_parquet(folder / "out/posts.parquet").head(2))
    assert len(cassim.Predictor(folder / "out", encoder=str(moved)).predict(live).sizes) == 2
    (moved / "config.json").write_text((moved / "config.json").read_text() + " ")
    with pytest.raises(cassim.CassimError, match="not the encoder"):
        cassim.Predictor(folder / "out", encoder=str(moved)).predict(live)


def test_forecasting_does_not_load_dagster(demo):
    code = "import sys, cassim.cli.app, cassim; cassim.Predictor(sys.argv[1]); sys.exit('dagster' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, demo[0] / "out"]).returncode == 0


def test_ingest_writes_only_the_input_tables_and_says_what_it_found(demo):
    folder, _ = demo
    done = command("ingest", "out/simulated", "--out", "read", cwd=folder)
    assert done.returncode == 0 and "--observe" in done.stdout
    assert {path.stem for path in (folder / "read").glob("*.parquet")} == {
        "posts",
        "shares",
        "follows",
        "aliases",
        "user_details",
        "rejected",
    }
    assert_frame_equal(*(pl.read_parquet(folder / name / "shares.parquet") for name in ("read", "out")))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "nowhere.csv"], "nowhere.csv"),
        (["run", "--observe", "soon"], "observe cannot be 'soon'"),
        (["run", "--model", "oracle"], "choose from"),
        (["run", "--config", "model.py"], "TOML"),
        (["run", "out/simulated", "--horizon", "5y", "--encoder", "encoder"], "Shorten --horizon"),
        (["predict", "out/simulated", "--from", "encoder"], "no trained model"),
    ],
)
def test_what_a_user_can_mend_is_one_sentence(demo, arguments, cause):
    done = command(*arguments, "--out", "failed", cwd=demo[0])
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert cause in done.stderr.splitlines()[-1]
    assert not (demo[0] / "failed/embeddings.parquet").exists()


def test_python_run_takes_and_returns_frames(tmp_path):
    simulated = simulation()
    frames = cassim.Frames(simulated.posts, simulated.shares)
    run = cassim.run(frames, tmp_path, model="naive", observe="1h", horizon="7d")
    assert not run.metrics["simulated"] and run.table("shares").equals(simulated.shares)
    assert len(cassim.predict(frames, tmp_path, age="1h").sizes) == len(simulated.posts)


def test_the_scorer_accepts_a_challenges_forecasts(shared, tmp_path):
    challenge = shared / "challenges/christianity"
    windows = ["--observe", "365d", "--horizon", "1460d", "--protocol", "random"]
    assert command("run", challenge / "past", "--out", tmp_path / "run", *windows, *SMALL).returncode == 0
    assert (
        command(
            "predict", challenge / "live", "--from", tmp_path / "run", "--out", tmp_path, "--age", "365d"
        ).returncode
        == 0
    )
    scored = subprocess.run([sys.executable, shared / "score.py", challenge, tmp_path], capture_output=True, check=True)
    assert json.loads(scored.stdout).keys() >= {"msle", "coverage80", "map100"}
