import json
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from operating import changed, contents, forecast, train

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.privacy.forgotten import LIST, Forgotten
from cassim.pipeline.runner.runner import Runner
from cassim.pipeline.runner.stages import PRODUCER
from cassim.pipeline.serving.served import find_version, promote, read_pointer, roll_back
from cassim.pipeline.storage.versions import list_versions, write_version

STORED = find_version(Path(__file__).parents[2] / "fixtures/format1/run")


@pytest.fixture
def out(tmp_path):
    """Versions a, b and c, promoted in that order, and d, which is only stored."""
    for day, name in enumerate("abcd", 1):
        manifest = replace(STORED.manifest, name=name, as_of=datetime(2020, 1, day, tzinfo=UTC))
        version = write_version(tmp_path, manifest, {"content.json": {"day": day}, LIST: Forgotten().table})
        if name != "d":
            promote(tmp_path, version)
    return tmp_path


def test_a_copied_version_forecasts_alone_and_stays_untouched(trained, tmp_path):
    expected = forecast(trained.out)
    copy = shutil.copytree(find_version(Path(trained.out)).folder, tmp_path / "any name")
    shutil.rmtree(trained.out)
    before = contents(copy)
    assert forecast(copy) == expected
    assert contents(copy) == before
    assert {Path(name).suffix for name in before} == {".json", ".parquet", ".safetensors"}


def test_the_manifest_says_how_the_version_was_made(trained):
    manifest = find_version(Path(trained.out)).manifest
    assert manifest.data_fingerprint == Runner(trained).fingerprint(PRODUCER["raw_data"])
    assert manifest.settings["data"] == trained.data
    assert manifest.windows == {"observe": "1h", "horizon": "7d", "profile_window": "180d"}
    assert manifest.encoder == trained.encoder
    assert manifest.libraries["polars"] == pl.__version__
    assert manifest.metrics == Runner(trained).load("metrics")


def test_a_new_version_leaves_the_old_one_as_it_was(trained):
    folder = find_version(Path(trained.out)).folder
    before = contents(folder)
    train(changed(trained, threshold=9))
    assert find_version(Path(trained.out)).folder != folder
    assert contents(folder) == before


def test_one_wrong_bit_or_a_missing_file_anywhere_is_refused(trained):
    for path in find_version(Path(trained.out)).folder.iterdir():
        whole = path.read_bytes()
        position = whole.index(b"naive") if path.suffix == ".json" else len(whole) // 2
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        with pytest.raises(CassimError, match=f"{path.name} is missing or damaged"):
            forecast(trained.out)
        path.unlink()
        with pytest.raises(CassimError, match=r"is missing or damaged|holds no trained model"):
            forecast(trained.out)
        path.write_bytes(whole)


def test_a_newer_format_is_refused(out):
    (out / "models/c/manifest.json").write_text(json.dumps({"format": 99, "all else": "differs"}))
    with pytest.raises(CassimError, match=r"is in format 99.*upgrade cassim"):
        find_version(out)


def test_rollbacks_step_back_through_what_was_served(out):
    assert [roll_back(out).name, roll_back(out).name] == ["b", "a"]
    assert find_version(out).load("content") == {"day": 1}
    with pytest.raises(CassimError, match="No version was served before"):
        roll_back(out)


def test_any_version_can_be_named_and_that_can_be_undone(out):
    roll_back(out, "a")
    assert read_pointer(out) == ("a", [], ["b", "c"])
    roll_back(out, "c")
    assert read_pointer(out) == ("c", ["a"], ["b"])
    assert roll_back(out).name == "a"
    with pytest.raises(CassimError, match="no version called e"):
        roll_back(out, "e")


def test_a_damaged_version_can_be_left_but_not_returned_to(out):
    (out / "models/c/manifest.json").write_text("{")
    (out / "models/a/content.json").write_text("{}")
    assert roll_back(out).name == "b"
    with pytest.raises(CassimError, match="damaged"):
        roll_back(out)
    assert find_version(out).name == "b"
    versions, (problem,) = list_versions(out)
    assert [version.name for version in versions] == ["a", "b", "d"]
    assert "c/manifest.json is missing or damaged" in problem


def test_a_damaged_pointer_says_how_to_mend_it(out):
    (out / "models/served.json").write_text("")
    with pytest.raises(CassimError, match="delete it, and name a version"):
        find_version(out)
    (out / "models/served.json").unlink()
    roll_back(out, "b")
    assert find_version(out).name == "b"


def test_a_promotion_does_not_undo_a_rollback_made_while_it_trained(out):
    roll_back(out)
    promote(out, find_version(out / "models/d"), compared_with="c")
    promote(out, find_version(out / "models/c"))
    assert find_version(out).name == "b"
    promote(out, find_version(out / "models/d"), compared_with="b")
    assert find_version(out).name == "d"
