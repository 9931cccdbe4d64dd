"""Input and output on a real S3-compatible server: SeaweedFS, on loopback."""

import json
import shutil
import signal
import socket
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import polars as pl
import pytest
from botocore.exceptions import ClientError
from mishaps import count_in_turns, train_on_s3_until_killed
from operating import QUICK, changed, exit_code, flags, forecast, free_port, quick, simulation, start, train, wait_for
from s3fs import S3FileSystem
from s3fs.errors import translate_boto_error
from searching import traces
from tiny_encoder import build_tiny_encoder

import cassim
from cassim.model.nn import training
from cassim.pipeline.ingest.readers.paths import source_files
from cassim.pipeline.storage import locks
from cassim.pipeline.storage.files import remove_folder
from cassim.pipeline.storage.remote import locate, storage_errors
from cassim.pipeline.storage.versions import list_versions
from cassim.pipeline.text.embed import count_uncached, embed

USER = {"name": "tests", "credentials": [{"accessKey": "tests", "secretKey": "secret"}], "actions": ["Admin"]}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's weed is not on the PATH")
    folder = tmp_path_factory.mktemp("s3")
    (folder / "users.json").write_text(json.dumps({"identities": [USER]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.{kind}": free_port() for part in parts for kind in ("port", "port.grpc")}
    options = ports | {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": folder, "s3.config": folder / "users.json"}
    options |= {"s3.port.iceberg": 0, "master.telemetry": "false", "master.peers": "none", "volume.max": 100}
    options |= {"master.volumeSizeLimitMB": 64, "volume.minFreeSpace": "100MiB"}
    options |= {f"{part}.localSocket": folder / f"{part}.sock" for part in ("filer", "s3")}
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": "tests",
        "AWS_SECRET_ACCESS_KEY": "secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }

    def is_ready():
        with suppress(*storage_errors()):
            socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
            storage = S3FileSystem(skip_instance_cache=True)
            storage.makedirs("bucket", exist_ok=True)
            return storage.pipe_file("bucket/ready", b"ready")

    with (
        pytest.MonkeyPatch.context() as patch,
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        for name, value in variables.items():
            patch.setenv(name, value)
        try:
            wait_for(server, is_ready)
            yield variables
        finally:
            server.kill()


@pytest.fixture
def place(environment):
    return f"s3://bucket/{uuid.uuid4().hex}"


def download(folder, target):
    locate(folder).fs.get(f"{folder}/", str(target), recursive=True)
    return target


def test_every_verb_works_on_s3_and_gives_the_local_tables(cli, place, tmp_path):
    data, out = f"{place}/data", f"{place}/out"
    for folder in (data, tmp_path / "data"):
        simulation().write_tweets(folder)
    for folder in (place, tmp_path):
        first = ["retrain", f"{folder}/data", "--out", f"{folder}/out", "--as-of", "2020-10-01", *flags(**QUICK)]
        assert cli(*first)[0] == cli("retrain", "--out", f"{folder}/out")[0] == 0
    copy = download(out, tmp_path / "copy")
    for table in (tmp_path / "out").glob("*.parquet"):
        assert pl.read_parquet(copy / table.name).equals(pl.read_parquet(table)), table.name
    assert forecast(out)[1] == forecast(copy)[1] == forecast(tmp_path / "out")[1]
    assert "No new data" in cli("retrain", "--out", out)[1]

    assert cli("predict", f"{data}/*.jsonl", "--from", out, "--out", f"{out}/live", "--age", "1h")[0] == 0
    assert cli("rollback", "--out", out)[0] == 0 and "rolled back" in cli("models", "--out", out)[1]
    user = simulation().posts["author_id"][0]
    assert "users 1," in cli("forget", "--out", out, "--user", user)[1]
    assert traces(download(out, tmp_path / "after"), user) == [] != traces(copy, user)
    assert (tmp_path / "after/live/sizes.parquet").exists() and forecast(out)


def test_stages_are_skipped_until_an_input_object_changes(place, tmp_path):
    settings = quick(tmp_path, data=f"{place}/data", out=f"{place}/out")
    simulation().write_tables(settings.data)
    assert train(settings)[0] == "find_raw_data" and train(settings) == []
    replace(simulation(), shares=simulation().shares.head(-1)).write_tables(settings.data)
    assert train(settings)[0] == "find_raw_data"


def test_embeddings_are_cached_on_s3(place, tmp_path):
    posts, encoder = pl.DataFrame({"message_id": ["1", "2"], "text": ["one", "two"]}), str(build_tiny_encoder(tmp_path))
    first = embed(posts, encoder=encoder, cache=locate(place))
    assert count_uncached(posts, encoder, locate(place)) == 0
    assert embed(posts, encoder=encoder, cache=locate(place)).equals(first)


def test_a_kill_at_every_upload_of_a_promotion_keeps_the_served_model(environment, place, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "EXPIRY_SECONDS", 0)
    settings, journal = quick(tmp_path, out=f"{place}/out"), tmp_path / "journal"
    simulation().write_tables(tmp_path / "data")
    train(changed(settings, threshold=50))
    train(changed(settings, out=str(tmp_path / "unbroken")))
    old, new = forecast(settings.out), forecast(tmp_path / "unbroken")
    journal.touch()
    while (code := exit_code(train_on_s3_until_killed, environment, settings, journal)) == -signal.SIGKILL:
        assert forecast(settings.out) == old
        versions, problems = list_versions(locate(settings.out))
        assert problems == []
        for version in versions:
            version.verify()
    assert code == 0 and forecast(settings.out) == new != old
    assert [name.rpartition("/")[2] for name in journal.read_text().splitlines()[-2:]] == [
        "manifest.json",
        "served.json",
    ]


def test_training_resumes_from_its_checkpoint_on_s3(place, tmp_path, monkeypatch):
    settings = quick(tmp_path, out=f"{place}/out", model="cassim", epochs=3)
    simulation().write_tables(tmp_path / "data")
    saved, save = [], training.save_checkpoint

    def save_until_interrupted(*arguments):
        saved.append(len(arguments[-1]))
        if saved == [1, 2]:
            raise KeyboardInterrupt
        save(*arguments)

    monkeypatch.setattr(training, "save_checkpoint", save_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(settings)
    train(settings)
    assert saved[:4] == [1, 2, 2, 3] and not any(locate(f"{place}/out/checkpoints").rglob("*.safetensors"))


def test_processes_take_turns(environment, place):
    locate(f"{place}/counter").write_text("0")
    for process in [start(count_in_turns, environment, f"{place}/lock", f"{place}/counter") for _ in range(3)]:
        process.join()
        assert process.exitcode == 0
    assert locate(f"{place}/counter").read_text() == "30"


def test_a_lease_is_kept_while_it_is_renewed_and_lost_by_a_stalled_holder(place, monkeypatch):
    for name, seconds in {"RENEWAL_SECONDS": 0.05, "EXPIRY_SECONDS": 2, "POLL_SECONDS": 0.05}.items():
        monkeypatch.setattr(locks, name, seconds)
    holder, waiter = (locks.Lease(locate(f"{place}/lock")) for _ in range(2))
    holder.acquire()
    with ThreadPoolExecutor() as pool:
        taken = pool.submit(waiter.acquire)
        time.sleep(3)
        assert not taken.done()
        holder.released.set()  # its renewals stop, as a frozen machine's do
        taken.result(60)
    assert not holder.write_over(holder.tag)
    with pytest.raises(cassim.CassimError, match="took over"):
        holder.acquire()
    holder.release()
    assert waiter.present_tag()
    waiter.release()
    assert waiter.present_tag() is None


def test_a_lease_write_that_is_sent_twice_is_no_lost_lock(place, monkeypatch):
    send = S3FileSystem._call_s3

    async def lose_the_first_answer(storage, method, *arguments, **options):
        if method == "put_object":
            await send(storage, method, *arguments, **options)
        return await send(storage, method, *arguments, **options)

    monkeypatch.setattr(S3FileSystem, "_call_s3", lose_the_first_answer)
    holder, other = (locks.Lease(locate(f"{place}/lock")) for _ in range(2))
    holder.acquire(blocking=False)
    unanswered = holder.tag
    assert holder.write_over(unanswered) and holder.write_over(unanswered)
    assert not other.write_over(None)
    holder.release()
    assert holder.present_tag() is None


def test_a_refused_delete_fails_forget(cli, place, tmp_path, monkeypatch):
    settings = quick(tmp_path, out=f"{place}/out")
    simulation().write_tables(settings.data)
    train(settings)
    kept, send = locate(f"{place}/out/checkpoints/kept"), S3FileSystem._call_s3
    denial = {"Code": "AccessDenied", "Message": "Access Denied"}

    async def refuse_deletes(storage, method, *arguments, **options):
        """As S3 answers: a bulk delete succeeds, and lists the keys that it kept."""
        if method == "delete_objects":
            return {"Errors": [key | denial for key in options["Delete"]["Objects"]]}
        if method == "delete_object" and not options["Key"].endswith("lock"):
            raise translate_boto_error(ClientError({"Error": denial}, method))
        return await send(storage, method, *arguments, **options)

    monkeypatch.setattr(S3FileSystem, "_call_s3", refuse_deletes)
    user = simulation().posts["author_id"][0]
    assert "Access Denied" in str(cli("forget", "--out", settings.out, "--user", user)[0])
    kept.write_text("x")
    with pytest.raises(PermissionError):
        remove_folder(kept.parent)


def test_folders_and_globs_leave_out_hidden_files_and_our_own_output(place):
    for name in ("a.csv", "more/b.csv", ".hidden/c.csv", ".d.csv", "out/.cassim", "out/posts.parquet"):
        locate(f"{place}/{name}").write_text("x")
    for data, names in {
        "": "a.csv b.csv",
        "/*.csv": "a.csv",
        "/**/*.*": "a.csv b.csv",
        "/out": "posts.parquet",
    }.items():
        assert [file.name for file in source_files(place + data)] == names.split()


def test_what_a_user_can_mend_is_one_sentence(cli, place, monkeypatch):
    simulation().write_tables(f"{place}/data")
    locate(f"{place}/mine/metrics.json").write_text("{}")
    for data, out, cause in [
        (f"{place}/absent", f"{place}/out", "does not exist"),
        (f"{place}/data", place, "holds the input"),
        (f"{place}/data", f"{place}/mine", "not written by cassim"),
        ("ftp://host/data", f"{place}/out", "neither a local path"),
    ]:
        assert cause in cli("ingest", data, "--out", out)[0]
    assert "local --out" in cli("ui", "--out", f"{place}/out")[0]
    for changes, cause in [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "Cannot"),
        ({"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}", "AWS_MAX_ATTEMPTS": "1"}, "Could not connect"),
    ]:
        with monkeypatch.context() as patch:
            for name, value in changes.items():
                patch.setenv(name, value)
            patch.setattr(S3FileSystem, "retries", 1)
            S3FileSystem.clear_instance_cache()
            assert cause in cli("ingest", f"{place}/data", "--out", f"{place}/out")[0]
    S3FileSystem.clear_instance_cache()
