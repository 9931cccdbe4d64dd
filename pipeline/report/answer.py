"""The sentences that open the report: how good the forecasts are, against the naive forecaster."""

from typing import Any, NamedTuple

from cassim.pipeline.report.labels import decimal
from cassim.pipeline.storage.records import Metrics

# For each compared score: what it judges, its name, and the sign of a difference that is good.
COMPARED = {"msle": ("final size", "MSLE", -1), "map100": ("next adopters", "MAP@100", 1)}


class Answer(NamedTuple):
    headline: str
    details: list[str]


def score_columns(metrics: Metrics) -> dict[str, dict[str, Any]]:
    hidden = metrics.without_undated_follows
    return metrics.scores | ({"undated follows hidden": hidden} if hidden else {})


def answer(metrics: Metrics) -> Answer:
    """Better and worse are said only where the whole 95% interval of the difference is on that side."""
    model, scores = metrics.model, metrics.scores
    if model == "naive":
        return Answer("This run scored only the naive forecaster.", [])
    subjects: dict[str, list[str]] = {}
    details = []
    for name, (subject, label, good) in COMPARED.items():
        gap = metrics.against_naive.get(name)
        if gap is None:
            why = "no test message gained an adopter" if name in scores[model] else f"{model} does not forecast this"
            details.append(f"{subject.capitalize()}: not scored, since {why}.")
            continue
        low, high = sorted(good * gap[end] for end in ("low", "high"))
        verdict = "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"
        subjects.setdefault(verdict, []).append(subject)
        details.append(
            f"{subject.capitalize()}: {label} is {decimal(scores[model][name])}, against the naive "
            f"{decimal(scores['naive'][name])}, and {'higher' if good > 0 else 'lower'} is better. "
            f"The difference has a 95% interval of {decimal(gap['low'])} to {decimal(gap['high'])}."
        )
    clauses = [
        f"{verdict} {'it' if place else 'the naive forecaster'} on {' and '.join(found)}"
        for place, (verdict, found) in enumerate(subjects.items())
    ]
    headline = f"{model} is {', and '.join(clauses)}." if clauses else f"{model} could not be scored."
    return Answer(headline, details)
