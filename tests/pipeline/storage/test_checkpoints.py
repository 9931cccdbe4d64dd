import numpy as np
import pytest

from cassim.pipeline.storage.checkpoints import CheckpointFolder


@pytest.mark.parametrize("damage", [lambda content: content[:20], lambda content: content[:-1] + b"x"])
def test_a_damaged_checkpoint_is_ignored_and_written_anew(tmp_path, damage):
    checkpoints, path = CheckpointFolder(tmp_path), tmp_path / "network.safetensors"
    assert checkpoints.load("network") is None
    checkpoints.save("network", {"curve": np.ones(2)})
    path.write_bytes(damage(path.read_bytes()))
    assert checkpoints.load("network") is None
    checkpoints.save("network", {"curve": np.arange(2)})
    assert checkpoints.load("network")["curve"].tolist() == [0, 1]
