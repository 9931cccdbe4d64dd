"""The JSON records that a version keeps: its manifest, its scores and the verdict on it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

Scores = dict[str, Any]  # by the names in docs/evaluation.md
Differences = dict[str, dict[str, float]]  # for each compared score: difference, low and high


@dataclass(frozen=True, kw_only=True)
class Metrics:
    data: str
    simulated: bool
    model: str
    protocol: str
    observe: str
    horizon: str
    min_observed: int
    optimistic: bool
    undated_follows: bool = False
    log_base: int = 2
    threshold: int
    scored_messages: dict[str, int]  # by role
    scores: dict[str, Scores]  # the model's, then the naive forecaster's
    against_naive: Differences
    without_undated_follows: Scores | None = None

    @property
    def own(self) -> Scores:
        return self.scores[self.model]


@dataclass(frozen=True)
class Verdict:
    verdict: str
    worse: bool = False  # the run fails
    withheld: bool = False  # the version is stored, but not served
    figures: Differences = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Comparison(Verdict):
    candidate: str
    served: str | None  # when the two were compared


@dataclass(frozen=True, kw_only=True)
class Manifest:
    name: str
    as_of: datetime  # it knows nothing later
    created_at: datetime
    model: str
    options: dict[str, Any]
    settings: dict[str, Any]  # as the release that stored it named them
    windows: dict[str, str]
    date_order: str
    had_posts: bool
    data_fingerprint: str | None
    encoder: str
    pseudonym_key: str | None
    libraries: dict[str, str]
    metrics: Metrics
    comparison: Verdict
    files: dict[str, str] = field(default_factory=dict)  # each one's checksum
    incoming: dict[str, str] = field(default_factory=dict)  # those of files that are being replaced
