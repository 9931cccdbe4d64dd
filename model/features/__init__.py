"""What the history and the graph say about a case, as of its time and at a cost that does not grow with them."""

from contextlib import suppress
from pathlib import Path


def drop_stale_kernels() -> None:
    """numba checks a cached kernel against its own file only, so after an edit it could keep a callee's old code."""
    model = Path(__file__).parents[1]
    edited = max(path.stat().st_mtime for path in [*model.glob("data/*.py"), *model.glob("features/*.py")])
    for index in model.rglob("*.nbi"):
        with suppress(OSError):
            if index.stat().st_mtime < edited:
                index.unlink()


drop_stale_kernels()
