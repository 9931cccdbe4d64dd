"""Reading the networks' JSON: `ingest` beside a `json.loads` loop that extracts the same fields.

`--large` also reads 10 GB of v1.1 tweets, for which the temporary folder needs that much room.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import measure, show
from benchmarks.networks import CASES, Case
from cassim.pipeline.ingest.readers.detect import read_files
from cassim.pipeline.ingest.readers.options import ReadOptions
from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.reading import ingest


def write(path: Path, case: Case, megabytes: float) -> Path:
    with path.open("w") as file:
        written, lines = 0, case.lines()
        while written < megabytes * 1e6:
            written += file.write(next(lines))
    return path


def plain_loop(path: Path, case: Case) -> list[tuple]:
    with path.open(encoding="utf-8") as file:
        return [row for line in file for row in case.fields(json.loads(line.removeprefix(case.prefix)))]


def read_only(path: Path) -> None:
    """What the loop does, and times parsed besides; `ingest` goes on to merge, clean and describe."""
    found = Parsed(ReadOptions())
    read_files([path], found)
    found.begin("")
    found.user_details.flush()


def in_own_process(path: Path) -> None:
    """So that the peak is not that of an earlier row."""
    code = "import sys; from cassim.pipeline.ingest.reading import ingest; ingest(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, path], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--megabytes", type=float, default=300)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    size = arguments.megabytes
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "tweets.jsonl"
        for megabytes in [size / 10, size, *([10_000] if arguments.large else [])]:
            write(path, CASES["v1.1"], megabytes)
            show([measure(f"v1.1, {megabytes:,g} MB: new process", partial(in_own_process, path), megabytes, "MB")])
        for name in arguments.only:
            case = CASES[name]
            ingest(str(write(path, case, 1)))  # the first call pays for starting polars
            write(path, case, size / 10)
            tenth = measure(f"{name}, {size / 10:g} MB: ingest", partial(ingest, str(path)), size / 10, "MB")
            write(path, case, size)
            loop = measure(f"{name}, {size:g} MB: json.loads loop", partial(plain_loop, path, case), size, "MB")
            read = measure(f"{name}, {size:g} MB: reading", partial(read_only, path), size, "MB")
            whole = measure(f"{name}, {size:g} MB: ingest", partial(ingest, str(path)), size, "MB")
            show([loop, read, whole, tenth])
            reading, ingesting = loop.seconds / read.seconds, loop.seconds / whole.seconds
            print(
                f"{name}: reading is {reading:.1f} and all of ingest {ingesting:.1f} times as fast as the loop; "
                f"ten times the input takes {whole.seconds / tenth.seconds:.1f} times as long"
            )


if __name__ == "__main__":
    main()
