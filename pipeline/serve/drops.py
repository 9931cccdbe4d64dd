"""Files dropped in the live folder, and their forecasts."""

from pathlib import Path

from cassim.model.errors import CassimError
from cassim.model.files import is_within
from cassim.model.remote import locate
from cassim.pipeline.read.paths import TABLES
from cassim.pipeline.serve.live_data import Drop
from cassim.pipeline.serve.predictor import Predictor
from cassim.pipeline.settings import Reading, Settings

UNFINISHED = (".part", ".partial", ".tmp", ".crdownload", ".filepart")  # what transfers call a file until it is whole
LOOSE_TABLES = "tables"


def list_drops(live: Path, out: Path) -> dict[str, list[Path]]:
    """Each file or subfolder is one drop, except that loose posts, shares and follows tables make one together."""
    if not live.is_dir() or live.resolve() in (out.resolve(), out.resolve() / "forecasts"):
        raise CassimError(f"The live setting, {live}, must be an existing folder of its own.")
    drops: dict[str, list[Path]] = {}
    for path in sorted(live.glob("[!.]*")):
        if path.suffix not in UNFINISHED and not is_within(out, path):
            is_table = path.is_file() and path.name.partition(".")[0].lower() in TABLES
            drops.setdefault(LOOSE_TABLES if is_table else path.name, []).append(path)
    return drops


def forecast_drop(settings: Settings, name: str) -> Path:
    """Forecast the messages of a drop with the served version. Returns the folder of its forecasts."""
    out = locate(settings.out)
    drops = list_drops(locate(settings.live), out) if settings.live else {}
    others = {each: list(map(str, paths)) for each, paths in drops.items()}
    if name not in others:
        raise CassimError(f"The live folder holds nothing called {name}: check the live setting.")
    drop = Drop(others.pop(name), list(others.values()))
    predictor = Predictor(out, device=settings.device, embedding_cache=settings.embedding_cache)
    reading = settings.model_dump(include=set(Reading.model_fields), exclude_unset=True)
    predictor.predict(drop, age=settings.age, **reading).write(out / "forecasts" / name)
    return out / "forecasts" / name
