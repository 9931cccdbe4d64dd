"""Asset checks: the two gates before a promotion, and the health of the profiles."""

from typing import Any

from dagster import AssetCheckExecutionContext, AssetCheckResult, AssetCheckSeverity, asset_check

from cassim.assets.resource import RESOURCE, plain_failures, runner_of
from cassim.pipeline.durations import format_duration
from cassim.pipeline.serve import health
from cassim.pipeline.serve.gates import quality_verdict
from cassim.pipeline.serve.versions import served_version

WARN, ERROR = AssetCheckSeverity.WARN, AssetCheckSeverity.ERROR


def gate_result(verdict: dict[str, Any], severity: AssetCheckSeverity) -> AssetCheckResult:
    figures = {
        f"{name}/{key}": value for name, figure in verdict.get("figures", {}).items() for key, value in figure.items()
    }
    return AssetCheckResult(
        passed=not verdict["worse"], severity=severity, description=verdict["verdict"], metadata=figures
    )


@asset_check(asset="comparison", blocking=True, required_resource_keys={RESOURCE})
def promotion_gate(context: AssetCheckExecutionContext) -> AssetCheckResult:
    """The candidate is not clearly worse than the previous version, on outcomes that neither has seen."""
    with plain_failures():
        return gate_result(runner_of(context).load("comparison"), ERROR)


# On `comparison`, because blocking `metrics` would withhold the report that explains the failure.
@asset_check(asset="comparison", additional_deps=["metrics"], blocking=True, required_resource_keys={RESOURCE})
def quality_gate(context: AssetCheckExecutionContext) -> AssetCheckResult:
    """The model is no worse than the naive forecaster. Only a warning, unless the `quality_gate` setting is on."""
    runner = runner_of(context)
    enforced = runner.settings.quality_gate
    with plain_failures():
        return gate_result(quality_verdict(runner.load("metrics"), enforced), ERROR if enforced else WARN)


@asset_check(asset="profiles", required_resource_keys={RESOURCE})
def profile_coverage(context: AssetCheckExecutionContext) -> AssetCheckResult:
    """Most adoptions of the test messages are by users who already had a profile."""
    with plain_failures():
        tables = [runner_of(context).load(table, lazy=True) for table in ("cascades", "splits", "plan", "profiles")]
    coverage = health.profile_coverage(*tables)
    return AssetCheckResult(
        passed=coverage >= health.MIN_COVERAGE,
        severity=WARN,
        description=f"{coverage:.0%} of the test messages' adopters had a profile.",
        metadata={"coverage": coverage},
    )


@asset_check(asset="served_model", additional_deps=["collection"], required_resource_keys={RESOURCE})
def profile_staleness(context: AssetCheckExecutionContext) -> AssetCheckResult:
    """The served version's profiles are not much more than one profile window behind the data."""
    runner = runner_of(context)
    with plain_failures():
        served, collection = served_version(runner.out), runner.load("collection")
    if served is None:
        return AssetCheckResult(passed=False, severity=WARN, description="No version is served yet.")
    behind, limit = health.staleness(served, collection)
    return AssetCheckResult(
        passed=behind <= limit,
        severity=WARN,
        description=f"{served.name} is {format_duration(behind)} behind the data, of {format_duration(limit)} allowed.",
        metadata={"days_behind": behind.total_seconds() / 86400},
    )


CHECKS = [promotion_gate, quality_gate, profile_coverage, profile_staleness]
