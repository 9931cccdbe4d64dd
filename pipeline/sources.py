"""Where the raw data is, and reading it as the settings say."""

from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from cassim.model.errors import CassimError
from cassim.model.files import replacing
from cassim.pipeline.ingest import Ingested, ingest, source_files
from cassim.pipeline.read.ids import exact_ids
from cassim.pipeline.settings import Collecting, Reading, parse_time


class Frames(NamedTuple):
    """The plain input tables, as polars frames. Without posts, each message's first share is its post."""

    posts: pl.DataFrame | None = None
    shares: pl.DataFrame | None = None
    follows: pl.DataFrame | None = None


Data = str | Path | Frames


def save_frames(frames: Frames, folder: Path) -> None:
    """Write frames as an input folder. Unchanged ones keep their files, so that their stages are skipped."""
    for name, frame in frames._asdict().items():
        path = folder / f"{name}.parquet"
        if frame is None:
            path.unlink(missing_ok=True)
        elif not isinstance(frame, pl.DataFrame):
            raise CassimError(f"{name} is a {type(frame).__name__}: give a polars DataFrame.")
        elif not (path.exists() and frame.equals(pl.read_parquet(path, glob=False))):
            with replacing(path) as partial:
                frame.write_parquet(partial)


def find_raw_data(
    *, data: str | None, simulated_users: int, simulated_messages: int, topic_effect: float, out: Path
) -> dict[str, Any]:
    """The input files; without `data`, simulated tweets are written first."""
    simulated = data is None
    if data is None:
        from cassim.pipeline.simulate.simulator import simulate

        data = str(out / "simulated")
        simulate(users=simulated_users, messages=simulated_messages, topic_effect=topic_effect).write_tweets(data)
    files = {str(path): path.stat().st_size for path in source_files(data)}
    return {"simulated": simulated, "path": str(Path(data).expanduser().absolute()), "files": files}


def read_raw_data(raw_data: dict[str, Any], *, reading: dict[str, Any]) -> Ingested:
    found = ingest(raw_data["path"], **reading)
    found.collection["source"] = (
        "simulated data" if raw_data["simulated"] else "/".join(Path(raw_data["path"]).parts[-2:])
    )
    found.collection["simulated"] = raw_data["simulated"]
    return found


def reading_arguments(settings: Reading) -> dict[str, Any]:
    """The settings as `ingest` takes them."""
    if malformed := [pair for pair in settings.columns if "=" not in pair]:
        raise CassimError(f"Write --columns '{malformed[0]}' as ours=yours, such as user_id=screen_name.")
    arguments = settings.model_dump(include=set(Reading.model_fields))
    arguments["columns"] = dict(pair.split("=", 1) for pair in settings.columns)
    arguments["exclude_users"] = read_ids(Path(settings.exclude_users)).to_list() if settings.exclude_users else []
    if isinstance(settings, Collecting):
        arguments |= {name: parse_time(time) for name in ("start", "as_of") if (time := getattr(settings, name))}
    return arguments


def read_ids(path: Path) -> pl.Series:
    """The ids in a file with one to a line; of a table, the first column. A header is harmless: nobody has that id."""
    try:
        if path.suffix == ".parquet":
            table = pl.read_parquet(path, glob=False)
            ids = table["user_id"] if "user_id" in table.columns else table.to_series()
        else:
            lines = pl.Series(path.read_text(encoding="utf-8-sig").splitlines(), dtype=pl.String)
            ids = lines.str.extract(r'^\s*"([^"]*)"').fill_null(lines.str.extract(r"^([^,;\t]*)"))
    except (OSError, ValueError, pl.exceptions.PolarsError) as error:
        raise CassimError(f"Cannot read ids from {path}: {error}.") from None
    ids = exact_ids(ids, str(path)).drop_nulls()
    return ids.filter(ids.str.to_lowercase() != "user_id").unique(maintain_order=True)
