import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from operating import changed, contents, forecast, quick, simulation, train
from searching import traces

import cassim
from cassim.pipeline.ingest.reading import ingest
from cassim.pipeline.runner.runner import Runner
from cassim.pipeline.serving.forgetting.withdraw import withdraw
from cassim.pipeline.serving.served import served_version
from cassim.pipeline.storage import store
from cassim.pipeline.storage.versions import file_checksum, version_names, write_manifest


def adoptions(out):
    return int(np.diff(served_version(out).world.history.user_ptr).sum())


def hurt(path, start):
    with path.open("r+b") as file:
        file.seek(int(start * (path.stat().st_size - 40)))
        file.write(b"\xa5" * 40)


@pytest.mark.parametrize("pseudonymise", [False, True])
def test_late_notices_take_effect_once_and_are_not_for_good(tmp_path, pseudonymise):
    made, settings, out = simulation(), quick(tmp_path, pseudonymise=pseudonymise), tmp_path / "out"
    made.write_tweets(tmp_path / "data")
    train(settings)
    cassim.predict(tmp_path / "data", out, age="1h").write(out / "forecasts/all")
    user, message = made.posts["author_id"][0], made.posts["message_id"][-1]
    gone = [message, *made.posts.filter(author_id=user)["message_id"]]
    others = made.shares.filter(pl.col("user_id") != user, ~pl.col("message_id").is_in(gone))
    notices = [{"user_suspend": {"id": user}}]
    notices += [{"delete": {"status": {"id_str": each}}} for each in (message, others["share_id"][0])]
    (tmp_path / "data/notices.jsonl").write_text("\n".join(map(json.dumps, notices)))
    stored = cassim.pseudonyms([user, *gone]) if pseudonymise else [user, *gone]
    assert "forecasts/all/sizes.parquet" in traces(out, *stored)
    Runner(settings).make("posts")  # so no table says any longer whose the deleted retweet was
    withdrawn = ingest(tmp_path / "data").withdrawn

    withdraw(out, withdrawn)

    assert traces(out, *stored) == [] and not (out / "forgotten.parquet").exists()
    assert adoptions(out) == len(made.posts) - len(set(gone)) + len(others) - 1 and forecast(out)
    before = contents(out)
    assert not withdraw(out, withdrawn) and contents(out) == before

    (tmp_path / "data/notices.jsonl").unlink()
    Runner(settings).make("posts")
    assert stored[0] in pl.read_parquet(out / "posts.parquet")["author_id"]


@pytest.mark.parametrize("file", ["world.safetensors", "manifest.json"])
def test_a_damaged_version_is_deleted(cli, trained, caplog, file):
    out, user = Path(trained.out), simulation().posts["author_id"][0]
    first = served_version(out).name
    train(changed(trained, threshold=20))
    folder = served_version(out).folder
    hurt(folder / file, 0.5)

    assert cassim.forget(out, users=user).damaged == [folder]

    assert f"Deleted {folder}" in caplog.text and version_names(out) == [first] and traces(out, user) == []
    assert served_version(out) is None
    assert cli("rollback", "--out", out)[0] == 0 and served_version(out).name == first


def test_a_newer_version_is_not_damaged(trained):
    version = served_version(Path(trained.out))
    write_manifest(version.folder, version.stored | {"format": 99})
    before = contents(Path(trained.out))
    with pytest.raises(cassim.CassimError, match="upgrade cassim"):
        cassim.forget(trained.out, users="1")
    assert contents(Path(trained.out)) == before


@pytest.mark.parametrize("place", [0.3, 1], ids=["rows", "stamp"])
def test_a_damaged_table_is_deleted_and_the_users_own_is_not(trained, place):
    out, user = Path(trained.out), simulation().posts["author_id"][0]
    hurt(out / "shares.parquet", place)
    (out / "mine.parquet").write_text("not a table")
    assert cassim.forget(out, users=user).damaged == [out / "shares.parquet"]
    assert not (out / "shares.parquet").exists()
    (out / "mine.parquet").unlink()
    assert traces(out, user) == []


def test_a_forgotten_user_leaves_a_versions_exclusions(trained):
    version, file = served_version(Path(trained.out)), "excluded_users.parquet"
    store.write(version.folder / file, pl.DataFrame({"user_id": ["a bot", "another"]}), version.name)
    files = version.stored["files"] | {file: file_checksum(version.folder / file)}
    write_manifest(version.folder, version.stored | {"files": files})
    assert cassim.forget(trained.out, users="a bot").users == 1
    assert served_version(Path(trained.out)).load("excluded_users").rows() == [("another",)]
