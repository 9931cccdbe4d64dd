import gzip
import json
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from mishaps import forget_until_killed
from operating import QUICK, changed, contents, exit_code, flags, forecast, simulation, train
from safetensors.numpy import load_file
from searching import traces
from tiny_encoder import build_tiny_encoder

import cassim
from cassim.pipeline.ingest.reading import ingest
from cassim.pipeline.serving.served import roll_back, served_version
from cassim.pipeline.storage.versions import list_versions
from cassim.pipeline.text.cache import KEY, text_keys

SETTINGS = QUICK | {"topics": 3, "model": "cassim", "epochs": 1}


def text_of(row):
    return f"{['aaaa bbbb', 'яяяя юююю', 'ααα ββββ'][row % 3]} number {7919 * (row + 1000)} of its kind"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Raw tweets, two versions trained on them, the report, and forecasts inside the output folder."""
    folder, made = tmp_path_factory.mktemp("forget"), simulation()
    made = replace(made, posts=made.posts.with_columns(text=pl.Series(map(text_of, range(len(made.posts))))))
    made.write_tweets(folder / "data")
    settings = SETTINGS | {"encoder": str(build_tiny_encoder(folder / "encoder"))}
    cassim.run(folder / "data", folder / "out", **settings | {"model": "naive", "as_of": "2020-11-01"})
    cassim.run(folder / "data", folder / "out", **settings)
    cassim.predict(folder / "data", folder / "out", age="1h", explain=1).write(folder / "out/forecasts/all")
    return folder, made, settings


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original[0] / "out", tmp_path / "out")


def cached_keys(cache):
    return np.concatenate([load_file(shard)["keys"].view(KEY) for shard in cache.glob("*/*")])


def adoptions_of(version, user_index):
    return int(np.diff(version.world.history.user_ptr)[user_index])


def test_nothing_of_them_is_left_and_they_stay_out(cli, original, out):
    folder, made, settings = original
    leader = pl.read_parquet(out / "figures/leading_users.parquet").filter(role="influence")["user_id"][0]
    examples = [pl.read_parquet(out / "topics.parquet")["examples"][0][0]]
    examples.append(pl.read_parquet(out / "figures/example_cascades.parquet")["message_id"][0])
    gone = made.posts.filter(pl.col("message_id").is_in(examples) | (pl.col("author_id") == leader))
    wanted = [leader, *gone["message_id"], *gone["text"]]
    before = set(traces(out, *wanted))
    assert before > {"report.html", "posts.parquet", "forecasts/all/forecast.html", "figures/leading_users.svg"}
    assert any(name.startswith("models/") for name in before)
    index = served_version(out).index_of(pl.Series([leader]))[0]
    assert adoptions_of(served_version(out), index) > 0

    status, printed = cli("forget", "--out", out, "--user", leader, *(f"--message={each}" for each in examples))

    assert status == 0 and f"users 1, messages {len(gone)} " in printed
    assert traces(out, *wanted) == []
    assert adoptions_of(served_version(out), index) == 0
    assert set(cached_keys(out / "cache")) == set(text_keys(set(made.posts["text"]) - set(gone["text"])))
    others = made.shares.filter(pl.col("user_id") != leader).join(gone, on="message_id", how="anti")
    assert set(pl.read_parquet(out / "shares.parquet")["share_id"]) == set(others["share_id"])
    report = (out / "report.html").read_text()
    assert 'id="topic_map"' in report and 'id="leading_users"' not in report and "of its kind" in report

    for step in ("served", "rolled back"):  # the first version is naive, which lists the most active users
        found = cassim.predict(folder / "data", out, age="1h", explain=1)
        found.write(out / "forecasts" / step)
        assert len(found.sizes) == len(made.posts) - len(gone) and found.adopters["user_id"].null_count() == 0
        assert cli("rollback", "--out", out)[0] == 0 or step == "rolled back"
    assert cli("run", folder / "data", "--out", out, *flags(**settings))[0] == 0
    assert 'id="leading_users"' in (out / "report.html").read_text()
    assert traces(out, *wanted) == []


def test_a_compliance_file_takes_out_tweets_and_retweets(cli, original, out, tmp_path):
    folder, made, _ = original
    deleted, moved = made.posts["message_id"][:2]
    share = made.shares.filter(pl.col("message_id") != deleted).row(0, named=True)
    reasons = {deleted: "deleted", moved: "scrub_geo", share["share_id"]: "protected", "99": "suspended"}
    lines = (json.dumps({"id": each, "action": "delete", "reason": why}) for each, why in reasons.items())
    (tmp_path / "results.json.gz").write_bytes(gzip.compress("\r\n".join(lines).encode()))
    index = served_version(out).index_of(pl.Series([share["user_id"]]))[0]
    theirs = made.shares.filter(user_id=share["user_id"], message_id=deleted)
    expected = adoptions_of(served_version(out), index) - 1 - len(theirs)

    assert (
        "messages 1 (those users' own included), single shares 1"
        in cli("forget", "--out", out, "--messages", tmp_path / "results.json.gz")[1]
    )

    assert adoptions_of(served_version(out), index) == expected
    after = pl.read_parquet(out / "shares.parquet")
    assert cli("ingest", folder / "data", "--out", out)[0] == 0
    assert pl.read_parquet(out / "shares.parquet").equals(after)
    assert traces(out, deleted, share["share_id"]) == []
    assert "posts.parquet" in traces(out, moved)


def test_forgetting_nobody_who_is_there_changes_no_table(cli, out):
    before = contents(out)
    assert "users 0, messages 0" in cli("forget", "--out", out, "--user", "a stranger")[1]
    differing = {Path(name).name for name, content in contents(out).items() if before.get(name) != content}
    assert differing == {"forgotten.parquet", "manifest.json"} and before.keys() < contents(out).keys()


def test_a_bad_request_changes_nothing(cli, out, tmp_path):
    before = contents(out)
    (tmp_path / "cut.json").write_text('{"id": "1", "action": "delete"}\n{"id": "2", "act')
    assert "Line 2 of" in cli("forget", "--out", out, "--users", tmp_path / "cut.json")[0]
    assert "absent.txt" in cli("forget", "--out", out, "--users", tmp_path / "absent.txt")[0]
    assert "holds no run" in cli("forget", "--out", tmp_path / "typo", "--user", "1")[0]
    assert contents(out) == before and not (tmp_path / "typo").exists()


def test_a_damaged_list_stops_a_run_until_it_is_restored(cli, original, out):
    user = original[1].posts["author_id"][0]
    cassim.forget(out, users=user)
    (out / "forgotten.parquet").write_bytes(b"damaged")
    assert "copy a version's forgotten.parquet" in cli("ingest", original[0] / "data", "--out", out)[0]
    shutil.copy(served_version(out).folder / "forgotten.parquet", out)
    assert cli("ingest", original[0] / "data", "--out", out)[0] == 0 and traces(out, user) == []


def test_a_shared_cache_loses_only_their_texts(original, out, tmp_path):
    _, made, _ = original
    cache = shutil.copytree(out / "cache", tmp_path / "cache")
    cassim.forget(out, messages=made.posts["message_id"][5], embedding_cache=cache)
    assert set(text_keys(made.posts["text"])) - set(cached_keys(cache)) == set(text_keys([text_of(5)]))


def test_a_restored_version_is_not_served_until_it_has_forgotten_too(cli, original, out, tmp_path):
    (first, _), _ = list_versions(out)
    user, copy = first.user_ids[0], shutil.copytree(first.folder, tmp_path / "copy")
    cassim.forget(out, users=[user])
    shutil.copytree(copy, first.folder, dirs_exist_ok=True)
    assert "run `cassim forget` first" in cli("rollback", "--out", out)[0]
    assert cli("forget", "--out", out)[0] == cli("rollback", "--out", out)[0] == 0
    assert traces(out, user) == []

    assert cassim.forget(copy, users=user).users == 1
    assert traces(copy, user) == [] and len(cassim.predict(original[0] / "data", copy).sizes) > 0


def test_a_kill_at_every_write_damages_nothing_and_forgetting_again_finishes(trained, tmp_path):
    out, journal, user = Path(trained.out), tmp_path / "journal", simulation().posts["author_id"].mode()[0]
    shutil.copytree(out, tmp_path / "unbroken")
    cassim.forget(tmp_path / "unbroken", users=user)
    journal.touch()
    while (code := exit_code(forget_until_killed, out, journal, user)) == -signal.SIGKILL:
        forecast(out)
    assert code == 0 and len(journal.read_text().splitlines()) > 8
    assert traces(out, user, *simulation().posts.filter(author_id=user)["message_id"]) == []
    assert forecast(out) == forecast(tmp_path / "unbroken")


def test_retraining_goes_on_from_a_version_that_has_forgotten(cli, trained):
    out, user = Path(trained.out), simulation().shares["user_id"].mode()[0]
    train(changed(trained, as_of="2020-10-01"))
    roll_back(out, list_versions(out)[0][0].name)
    cassim.forget(out, users=user)
    status, printed = cli("retrain", "--out", out)
    assert status == 0 and "Now serving" in printed
    assert served_version(out).manifest.settings["previous"] and traces(out, user) == []


def test_frames_and_simulated_tweets_in_the_folder_lose_them_too(tmp_path, monkeypatch, cli):
    made = simulation()
    author = made.posts["author_id"].mode()[0]
    theirs = made.posts.filter(author_id=author)["message_id"]
    posted = made.posts.select("message_id", user_id="author_id", shared_at="posted_at")
    adoptions = pl.concat([posted, made.shares.select(posted.columns)]).rename({"user_id": "who"})
    frames = cassim.Frames(shares=adoptions.with_columns(pl.col("who").cast(pl.Int64), note="who"))
    for _ in range(2):
        cassim.run(frames, tmp_path / "frames", columns=["user_id=who"], **QUICK)
        assert (traces(tmp_path / "frames", author, *theirs) == []) == (tmp_path / "frames/forgotten.parquet").exists()
        cassim.forget(tmp_path / "frames", users=int(author))
        assert traces(tmp_path / "frames", author, *theirs) == []

    monkeypatch.setattr("cassim.pipeline.simulate.simulator.simulate", lambda **_: made)  # has no texts
    cassim.run(out=tmp_path / "demo", **QUICK)
    cassim.forget(tmp_path / "demo", users=author)
    assert traces(tmp_path / "demo", author, *theirs) == []
    cassim.run(out=tmp_path / "demo", **QUICK)
    assert traces(tmp_path / "demo", author, *theirs) == []
    assert len(ingest(str(tmp_path / "demo/simulated")).posts) == len(made.posts) - len(theirs)


def test_a_benchmark_forgets_in_every_setup(cli, tmp_path):
    simulation().write_tables(tmp_path / "data")
    one_fit = flags(observe="1h", horizon="7d", studies="models", models="naive", windows="1x", seeds=1, trials=0)
    command = ["benchmark", tmp_path / "data", "--out", tmp_path / "out", *one_fit]
    assert cli(*command)[0] == 0
    message = pl.read_parquet(tmp_path / "out/results/time_1x/naive/seed_0.parquet")["message_id"][0]
    cassim.forget(tmp_path / "out", messages=message)
    assert traces(tmp_path / "out", message) == []
    assert cli(*command)[0] == 0 and traces(tmp_path / "out", message) == []


def test_pseudonymised_results_hold_no_id_and_reports_no_text(cli, original, tmp_path):
    folder, made, settings = original
    out, real = tmp_path / "out", [*made.user_ids, *made.posts["message_id"], *made.shares["share_id"][:100]]
    assert cli("run", folder / "data", "--out", out, "--pseudonymise", *flags(**settings))[0] == 0
    user = made.posts["author_id"][0]
    found = cassim.predict(folder / "data", out, age="1h", audience=[user])
    found.write(out / "forecasts")

    assert traces(out, *real, "a key for the tests") == []
    assert traces(out, "of its kind") == ["posts.parquet"]
    assert set(found.sizes["message_id"]) == set(cassim.pseudonyms(made.posts["message_id"]))
    assert found.sizes.filter(author_id=cassim.pseudonyms([user])[0])["audience_observed"].min() == 1
    plain = cassim.predict(folder / "data", folder / "out", age="1h")
    assert sorted(found.sizes["observed"]) == sorted(plain.sizes["observed"])
    assert pl.read_parquet(out / "users.parquet").height == pl.read_parquet(folder / "out/users.parquet").height

    assert cassim.forget(out, users=user).users == 1
    assert cli("ingest", folder / "data", "--out", out, "--pseudonymise")[0] == 0
    assert traces(out, *cassim.pseudonyms([user])) == []
