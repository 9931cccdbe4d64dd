"""Forecasting live messages with a stored version."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cassim.model import questions
from cassim.model.cascades import Cases
from cassim.model.errors import CassimError
from cassim.model.forecaster import Forecast
from cassim.model.metrics import set_sizes
from cassim.model.ragged import Array
from cassim.model.remote import is_remote, locate
from cassim.pipeline.cascades import list_adoptions
from cassim.pipeline.durations import parse_time
from cassim.pipeline.frames import Data, Frames
from cassim.pipeline.ingest import Ingested, ingest, ingest_frames
from cassim.pipeline.privacy.ids import as_ids
from cassim.pipeline.privacy.pseudonyms import find_key
from cassim.pipeline.privacy.screen import Screen
from cassim.pipeline.report.forecast import forecast_page
from cassim.pipeline.run import store
from cassim.pipeline.serve.live import observe_live
from cassim.pipeline.serve.versions import find_version
from cassim.pipeline.settings import Reading, check
from cassim.pipeline.sources import reading_arguments
from cassim.pipeline.tables import REASONS
from cassim.pipeline.text.space import embed_in_space


@dataclass(frozen=True)
class Forecasts:
    sizes: pl.DataFrame
    adopters: pl.DataFrame
    reasons: pl.DataFrame  # empty unless asked for
    posts: pl.DataFrame  # the live messages, as read
    about: dict[str, Any]  # the version, its windows and threshold, and the rows that reading skipped

    def write(self, out: str | Path) -> None:
        out = locate(out)
        files = {
            "sizes.parquet": self.sizes,
            "adopters.parquet": self.adopters,
            "reasons.parquet": self.reasons,
            "forecast.html": forecast_page(self.sizes, self.adopters, self.posts, self.about),
        }
        for file in files:
            store.refuse_foreign(out / file)
        for file, value in files.items():
            store.write(out / file, value, self.about["version"])


class Predictor:
    """A version, loaded once for many forecasts. `folder` is a run's output folder, or one version's."""

    def __init__(
        self,
        folder: str | Path,
        *,
        device: str = "auto",
        encoder: str | None = None,
        embedding_cache: str | Path | None = None,
    ) -> None:
        folder = locate(folder)
        self.version = find_version(folder)
        self.forecaster = self.version.forecaster(device)
        self.device, self.encoder = device, encoder
        cache = embedding_cache or self.version.manifest["settings"]["embedding_cache"]
        # A copied version stays untouched, so without a run's folder or a named cache nothing is cached.
        self.cache = locate(cache) if cache else folder / "cache" if self.version.folder != folder else None
        if self.cache and is_remote(self.cache) and not embedding_cache:
            self.cache = None  # fetching all of it would take longer than embedding a few texts
        key_name = self.version.manifest["pseudonym_key"]
        self.screen = Screen(self.version.forgotten, find_key(key_name) if key_name else None)
        self.version.preload()

    def predict(
        self,
        live: Data,
        *,
        at: str | datetime | None = None,
        age: str | None = None,
        threshold: int | None = None,
        tolerance: float = 0.0,
        min_probability: float | None = None,
        explain: int = 0,
        audience: Iterable[str] | None = None,
        add_adopters: Iterable[str] | None = None,
        **reading: Any,
    ) -> Forecasts:
        """Forecast each live message as of `at` (by default the newest event), or cut at `age`.

        docs/forecasting.md explains the other arguments and the columns that they add.
        """
        version, world, manifest = self.version, self.version.world, self.version.manifest
        threshold = manifest["metrics"]["threshold"] if threshold is None else threshold
        if at is not None and age is not None:
            raise CassimError("Give --at or --age, not both.")
        if threshold < 2 or tolerance < 0 or explain < 0 or not 0 <= (min_probability or 0) <= 1:
            raise CassimError(
                "--threshold must be 2 or more, --min-probability 0 to 1, --tolerance and --explain not negative."
            )
        found = read_live(live, at, self.screen, reading)
        posts, cases = observe_live(found, version, age)
        cases = cases._replace(
            early=cases.early._replace(text=embed_in_space(posts, version, self.encoder, self.cache, self.device))
        )
        forecast = self.forecaster.predict(world, cases)

        columns = {
            "message_id": posts["message_id"],
            "age": pl.Series(cases.age).cast(pl.Duration("us")),
            "observed": cases.observed,
            "size": forecast.size,
            "size_low": forecast.low,
            "size_high": forecast.high,
            "takeoff": forecast.chance_of(threshold, cases.observed),
            "flag": posts["flag"],
            "author_id": posts["author_id"],
        }
        if audience is not None:
            columns |= self.reach(found, cases, forecast, self.named(audience))
        if add_adopters is not None:
            grown = questions.add_adopters(cases, version.index_of(self.named(add_adopters)), len(version.user_ids))
            size_if = self.forecaster.predict(world, grown).size
            columns |= {"size_if_added": size_if, "size_change": size_if - forecast.size}

        ranking = forecast.adopters
        in_set = ranking.rank < set_sizes(forecast.size, cases.observed, tolerance)[ranking.case]
        adopters = self.pairs(posts, ranking.case, ranking.user).with_columns(
            probability=ranking.probability,
            in_set=in_set if min_probability is None else ranking.probability >= min_probability,
        )
        about = {name: manifest["metrics"][name] for name in ("model", "horizon", "simulated")}
        about |= {"version": version.name, "threshold": threshold, "skipped": found.account["skipped"]}
        about |= {"pseudonymised": found.account["pseudonymised"]}
        reasons = self.reasons(posts, cases, forecast, explain)
        if version.forgotten:  # a model that lists its users may still rank the empty place of one
            adopters, reasons = adopters.drop_nulls("user_id"), reasons.drop_nulls("user_id")
        return Forecasts(pl.DataFrame(columns), adopters, reasons, posts, about)

    def named(self, users: Iterable[str]) -> pl.Series:
        """The distinct users, by the ids that the version has for them."""
        return self.screen.apply({"users": pl.LazyFrame({"user_id": as_ids(users)})})["users"].collect()["user_id"]

    def pairs(self, posts: pl.DataFrame, case: Array, user: Array) -> pl.DataFrame:
        return pl.DataFrame([posts["message_id"].gather(case), self.version.user_ids.gather(user)])

    def reasons(self, posts: pl.DataFrame, cases: Cases, forecast: Forecast, top: int) -> pl.DataFrame:
        if not top:
            return REASONS.to_frame()
        case, user, cause, contribution = questions.contributions(
            self.forecaster, self.version.world, cases, forecast, top
        )
        return self.pairs(posts, case, user).with_columns(
            early_adopter_id=self.version.user_ids.gather(cause), contribution=contribution
        )

    def reach(self, found: Ingested, cases: Cases, forecast: Forecast, audience: pl.Series) -> dict[str, Array]:
        adoptions = list_adoptions(found.posts, found.shares)
        position = adoptions.select(pl.int_range(pl.len()).over("message")).to_series().to_numpy()
        message = adoptions["message"].to_numpy()
        seen = adoptions["user_id"].is_in(audience.implode()).to_numpy() & (position < cases.observed[message])
        already = np.bincount(message[seen], minlength=cases.n)
        metrics = self.version.manifest["metrics"]
        known_share = metrics["scores"][metrics["model"]]["known_outside_frontier"]
        index = self.version.index_of(audience)
        known = index[index < len(self.version.user_ids)]
        more = questions.reach_within(self.version.world, cases, forecast, known, known_share)
        return {"audience_observed": already, "audience_reach": already + more}


def predict(live: Data, folder: str | Path, **questions: Any) -> Forecasts:
    """Load the served version of `folder`, and forecast `live` as `Predictor.predict` does."""
    return Predictor(folder).predict(live, **questions)


def read_live(live: Data, at: str | datetime | None, screen: Screen, reading: dict[str, Any]) -> Ingested:
    arguments = reading_arguments(check(Reading, reading))
    arguments["as_of"] = None if at is None else parse_time(str(at))
    return (
        ingest_frames(*live, screen, **arguments)
        if isinstance(live, Frames)
        else ingest(str(live), screen, **arguments)
    )
