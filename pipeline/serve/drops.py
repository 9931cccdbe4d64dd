"""Files dropped in the live folder, and their forecasts."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from cassim.model.errors import CassimError
from cassim.model.files import is_within
from cassim.model.remote import fetched, locate
from cassim.pipeline.read.paths import TABLES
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
    """Forecast a drop with the served version. Returns the folder of its forecasts."""
    out = locate(settings.out)
    paths = list_drops(locate(settings.live), out).get(name) if settings.live else None
    if not paths:
        raise CassimError(f"The live folder holds nothing called {name}: check the live setting.")
    predictor = Predictor(out, device=settings.device, embedding_cache=settings.embedding_cache)
    with ExitStack() as stack:
        source = paths[0]
        if len(paths) > 1:
            source = Path(stack.enter_context(TemporaryDirectory()))
            for path in paths:
                (source / path.name).symlink_to(fetched(path).resolve())
        forecasts = predictor.predict(source, **settings.model_dump(include=set(Reading.model_fields)))
    forecasts.write(out / "forecasts" / name)
    return out / "forecasts" / name
