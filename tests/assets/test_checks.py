import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from operating import changed, model_tables, plan_of

from cassim.assets.launch import materialize
from cassim.model.errors import CassimError
from cassim.pipeline.serving.health import profile_coverage
from cassim.pipeline.serving.served import served_version
from cassim.pipeline.storage.versions import list_versions
from cassim.pipeline.tables import TIME

ROOT = Path(__file__).parents[2]
BAD_MODEL = {"model": "cassim", "epochs": 1, "learning_rate": 0.3}


def test_the_quality_gate_withholds_a_bad_model_only_when_asked(trained, tmp_path, caplog):
    out, gated = Path(trained.out), changed(trained, quality_gate=True, **BAD_MODEL)
    before = list_versions(out)
    (tmp_path / "dagster.yaml").write_bytes((ROOT / "dagster.yaml").read_bytes())
    environment = {f"CASSIM_{name.upper()}": str(value) for name, value in gated.model_dump(exclude_unset=True).items()}
    environment |= {name: value for name, value in os.environ.items() if name != "DAGSTER_HOME"} | {"HOME": tmp_path}
    command = ["-m", "dagster", "asset", "materialize", "--select", "*", "-m", "cassim.assets.definitions"]

    result = subprocess.run([sys.executable, *command], cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert result.returncode == 1
    assert "worse than the naive forecaster" in result.stderr
    assert "Making trained_model" in result.stderr and "DEBUG" not in result.stderr
    assert not (tmp_path / ".dagster").exists()  # where telemetry would be gathered
    with pytest.raises(CassimError, match=r"^The model is worse than the naive forecaster \(.*not promoted\.$"):
        materialize(gated, model_tables())
    assert list_versions(out) == before

    materialize(changed(gated, quality_gate=False), model_tables())
    assert "Warning: The model is worse than the naive forecaster" in caplog.text
    assert served_version(out).manifest.model == "cassim"


def test_coverage_counts_test_adoptions_by_users_profiled_before_the_test():
    cascades = pl.LazyFrame({"message": [0, 1, 1, 1, 2], "user": [3, 0, 1, 2, 0]}).cast(pl.Int32)
    splits = pl.LazyFrame({"role": ["train", "test", "test"]})
    profiles = pl.LazyFrame({"user": [0, 3, 1], "as_of": [5, 5, 20]}).cast({"user": pl.Int32, "as_of": TIME})
    assert profile_coverage(cascades, splits, plan_of(fit_end=10), profiles) == 0.5
