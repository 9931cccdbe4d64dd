"""Asset checks: the two gates before a promotion, and the health of the profiles."""

from collections.abc import Callable

from dagster import (
    AssetCheckExecutionContext,
    AssetCheckResult,
    AssetChecksDefinition,
    AssetCheckSeverity,
    asset_check,
)

from cassim.assets.namespace import Namespace
from cassim.assets.resource import plain_failures
from cassim.pipeline.durations import format_duration
from cassim.pipeline.runner.runner import Runner
from cassim.pipeline.serving import health
from cassim.pipeline.serving.promotion import quality_verdict
from cassim.pipeline.serving.served import served_version
from cassim.pipeline.storage.records import Verdict

WARN, ERROR = AssetCheckSeverity.WARN, AssetCheckSeverity.ERROR


def gate_result(verdict: Verdict, severity: AssetCheckSeverity) -> AssetCheckResult:
    figures = {f"{name}/{key}": value for name, figure in verdict.figures.items() for key, value in figure.items()}
    passed = not (verdict.worse or verdict.withheld)
    return AssetCheckResult(passed=passed, severity=severity, description=verdict.verdict, metadata=figures)


def promotion_gate(runner: Runner) -> AssetCheckResult:
    """The new model may replace the served one: it is of real data, covers as much, and is not clearly worse."""
    comparison = runner.load("comparison")
    return gate_result(comparison, ERROR if comparison.worse else WARN)


def quality_gate(runner: Runner) -> AssetCheckResult:
    """The model is no worse than the naive forecaster. Only a warning, unless the `quality_gate` setting is on."""
    enforced = runner.settings.quality_gate
    return gate_result(quality_verdict(runner.load("metrics"), enforced), ERROR if enforced else WARN)


def profile_coverage(runner: Runner) -> AssetCheckResult:
    """Most adoptions of the test messages are by users who already had a profile."""
    tables = [runner.load(table, lazy=True) for table in ("cascades", "splits", "plan", "profiles")]
    coverage = health.profile_coverage(*tables)
    return AssetCheckResult(
        passed=coverage >= health.MIN_COVERAGE,
        severity=WARN,
        description=f"{coverage:.0%} of the test messages' adopters had a profile.",
        metadata={"coverage": coverage},
    )


def profile_staleness(runner: Runner) -> AssetCheckResult:
    """The served version's profiles are not much more than one profile window behind the data."""
    served = served_version(runner.out)
    if served is None:
        return AssetCheckResult(passed=False, severity=WARN, description="No version is served yet.")
    behind, limit = health.staleness(served, runner.load("collection"))
    return AssetCheckResult(
        passed=behind <= limit,
        severity=WARN,
        description=f"{served.name} is {format_duration(behind)} behind the data, of {format_duration(limit)} allowed.",
        metadata={"days_behind": behind.total_seconds() / 86400},
    )


def asset_checks(namespace: Namespace) -> list[AssetChecksDefinition]:
    """They only report: the `served_model` stage enforces the gates, so that these hold without the checks too."""

    def define(check: Callable[[Runner], AssetCheckResult], table: str, *also: str) -> AssetChecksDefinition:
        @asset_check(
            asset=namespace.key(table),
            name=check.__name__,
            description=check.__doc__,
            additional_deps=list(map(namespace.key, also)),
            required_resource_keys={namespace.resource},
        )
        def evaluate(context: AssetCheckExecutionContext) -> AssetCheckResult:
            with plain_failures():
                result = check(namespace.runner(context))
            if not result.passed:
                context.log.warning(result.description)
            return result

        return evaluate

    return [
        define(promotion_gate, "comparison"),
        define(quality_gate, "comparison", "metrics"),
        define(profile_coverage, "profiles"),
        define(profile_staleness, "served_model", "collection"),
    ]
