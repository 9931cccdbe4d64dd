"""Asset checks: the two gates before a promotion, and the health of the profiles."""

from collections.abc import Callable
from datetime import timedelta

import dagster as dg

from cassim.assets.failures import plain_failures
from cassim.assets.namespace import Namespace
from cassim.pipeline.durations import format_duration
from cassim.pipeline.runner.runner import Runner
from cassim.pipeline.serving import health
from cassim.pipeline.serving.promotion import quality_verdict
from cassim.pipeline.serving.served import served_version
from cassim.pipeline.storage.records import Verdict


def outcome(passed: bool, sentence: str, figures: dict[str, float], fails_run: bool = False) -> dg.AssetCheckResult:
    severity = dg.AssetCheckSeverity.ERROR if fails_run else dg.AssetCheckSeverity.WARN
    return dg.AssetCheckResult(passed=passed, severity=severity, description=sentence, metadata=figures)


def gate_outcome(verdict: Verdict, fails_run: bool) -> dg.AssetCheckResult:
    figures = {f"{name}/{key}": value for name, figure in verdict.figures.items() for key, value in figure.items()}
    return outcome(not (verdict.worse or verdict.withheld), verdict.verdict, figures, fails_run)


def promotion_gate(runner: Runner) -> dg.AssetCheckResult:
    """The new model may replace the served one: it is of real data, covers as much, and is not clearly worse."""
    comparison = runner.load("comparison")
    return gate_outcome(comparison, comparison.worse)


def quality_gate(runner: Runner) -> dg.AssetCheckResult:
    """The model is no worse than the naive forecaster. Only a warning, unless the `quality_gate` setting is on."""
    enforced = runner.settings.quality_gate
    return gate_outcome(quality_verdict(runner.load("metrics"), enforced), enforced)


def profile_coverage(runner: Runner) -> dg.AssetCheckResult:
    """Most adoptions of the test messages are by users who already had a profile."""
    tables = [runner.load(table, lazy=True) for table in ("cascades", "splits", "plan", "profiles")]
    coverage = health.profile_coverage(*tables)
    sentence = f"{coverage:.0%} of the test messages' adopters had a profile."
    return outcome(coverage >= health.MIN_COVERAGE, sentence, {"coverage": coverage})


def profile_staleness(runner: Runner) -> dg.AssetCheckResult:
    """The served version's profiles are not much more than one profile window behind the data."""
    served = served_version(runner.out)
    if served is None:
        return outcome(True, "No version is served yet.", {})
    behind, limit = health.staleness(served, runner.load("collection"))
    sentence = f"{served.name} is {format_duration(behind)} behind the data, of {format_duration(limit)} allowed."
    return outcome(behind <= limit, sentence, {"days_behind": behind / timedelta(days=1)})


def asset_checks(namespace: Namespace) -> list[dg.AssetChecksDefinition]:
    """They only report: the `served_model` stage enforces the gates, so that these hold without the checks too."""

    def define(check: Callable[[Runner], dg.AssetCheckResult], table: str, *also: str) -> dg.AssetChecksDefinition:
        @dg.asset_check(
            asset=namespace.key(table),
            name=check.__name__,
            description=check.__doc__,
            additional_deps=list(map(namespace.key, also)),
            required_resource_keys={namespace.resource},
        )
        def evaluate(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
            with plain_failures():
                result = check(namespace.runner(context))
            if not result.passed:
                context.log.warning(result.description)
            return result

        return evaluate

    return [
        define(promotion_gate, "comparison"),
        define(quality_gate, "comparison"),
        define(profile_coverage, "profiles"),
        define(profile_staleness, "served_model", "collection"),
    ]
