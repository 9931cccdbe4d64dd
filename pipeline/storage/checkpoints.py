"""Where a training keeps its latest epoch, so that it can resume."""

from pathlib import Path
from typing import NamedTuple

from cassim.model.data.arrays import Arrays
from cassim.pipeline.storage import store


class CheckpointFolder(NamedTuple):
    folder: Path  # belongs to one fit

    def load(self, name: str) -> Arrays | None:
        path = self.folder / f"{name}.safetensors"
        if store.is_damaged(path):
            path.unlink()  # or the store would refuse to write over it
        return store.read(path) if path.exists() else None

    def save(self, name: str, arrays: Arrays) -> None:
        store.write(self.folder / f"{name}.safetensors", arrays, self.folder.name)
