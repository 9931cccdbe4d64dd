"""Which files a path, a folder or a glob stands for."""

import glob
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from cassim.model.errors import CassimError

OUTPUT_MARKER = ".cassim"
TABLES = ("posts", "shares", "follows")


def source_files(data: str) -> list[Path]:
    """The files under `data`, sorted, without hidden ones and without our own output folders."""
    path = Path(data).expanduser()
    try:
        if path.is_file():
            return [path]
        if (path / OUTPUT_MARKER).is_file():
            files = [file for table in TABLES if (file := path / f"{table}.parquet").is_file()]
        elif path.is_dir():
            files = list(_files_below(path, set()))
        else:
            files = list(_matching(path))
    except OSError as error:
        raise CassimError(f"Cannot open {error.filename or data}: {error.strerror}.") from error
    if not files:
        state = "holds no data files" if path.exists() else "does not exist"
        raise CassimError(f"{data} {state}: give a data file, a folder of them or a glob.")
    return sorted(set(files))


def _files_below(path: Path, visited: set[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and not (path / OUTPUT_MARKER).is_file() and path.resolve() not in visited:
        visited.add(path.resolve())  # a link may lead back up
        for child in sorted(path.iterdir()):
            if not child.name.startswith("."):
                yield from _files_below(child, visited)


def _matching(pattern: Path) -> Iterator[Path]:
    fixed = Path(*takewhile(lambda part: not glob.has_magic(part), pattern.parts))
    for match in map(Path, glob.glob(str(pattern), recursive=True)):  # noqa: PTH207 (Path.glob enters hidden folders)
        if not any((folder / OUTPUT_MARKER).is_file() for folder in match.parents if fixed in folder.parents):
            yield from _files_below(match, set())
