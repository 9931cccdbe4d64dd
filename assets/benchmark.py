"""A study as Dagster assets: one for each setup, each search, and each model, window and seed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from dagster import (
    AssetExecutionContext,
    AssetKey,
    AssetsDefinition,
    DagsterInstance,
    Definitions,
    Failure,
    MaterializeResult,
    MetadataValue,
    asset,
    in_process_executor,
    resource,
)

from cassim.assets.logs import NO_TELEMETRY, QUIET, forwarding_logs
from cassim.assets.resource import plain_failures
from cassim.model.errors import CassimError
from cassim.pipeline.benchmark.design import Setup, Variant, all_variants, seeds_of
from cassim.pipeline.benchmark.publish import publish
from cassim.pipeline.benchmark.search import best_of, searched_values
from cassim.pipeline.benchmark.settings import BenchmarkSettings
from cassim.pipeline.benchmark.steps import Benchmark, opened

Metadata = dict[str, Any]


def prepare(benchmark: Benchmark, setup: Setup) -> Metadata:
    """The data under one window, protocol and length of history, as the forecasters read it."""
    runner = benchmark.preparation.prepare(setup)
    return (
        {"path": MetadataValue.path(str(runner.out))} if runner else {"skipped": benchmark.preparation.refusals[setup]}
    )


def tune(benchmark: Benchmark, variant: Variant) -> Metadata:
    """A model's hyperparameters, chosen on the validation messages."""
    trials = benchmark.search(variant)
    return searched_values(best_of(trials).options) if trials else {}


def fit(benchmark: Benchmark, variant: Variant, seed: int) -> Metadata:
    """One trained model's scores on each test message."""
    done = benchmark.fit(variant, seed)
    scores = done.scores()
    means = {} if scores is None else scores.drop("message_id").mean().row(0, named=True)
    return {name: value for name, value in (done.outcome._asdict() | means).items() if value is not None}


def report(benchmark: Benchmark) -> Metadata:
    """The tables, figure 6 and the page that shows them."""
    return {"report": MetadataValue.path(str(publish(benchmark)))}


def step_asset(
    key: AssetKey, deps: list[AssetKey], step: Callable[..., Metadata], **arguments: Any
) -> AssetsDefinition:
    work = partial(step, **arguments)

    @asset(key=key, deps=deps, group_name=step.__name__, description=step.__doc__, required_resource_keys={"benchmark"})
    def materialize(context: AssetExecutionContext) -> MaterializeResult:
        with plain_failures(), forwarding_logs(context.log):
            return MaterializeResult(metadata=work(context.resources.benchmark))

    return materialize


def key_of(*names: str) -> AssetKey:
    return AssetKey(["study", *names])


def training_assets(settings: BenchmarkSettings) -> list[AssetsDefinition]:
    """All but the report."""
    variants = all_variants(settings)
    tuned = dict.fromkeys(variant.tuned_as for variant in variants if settings.trials)
    setups = {variant.setup: key_of(variant.setup.name, "world") for variant in (*variants, *tuned)}
    searches = {variant: key_of(variant.setup.name, variant.name, "search") for variant in tuned}
    assets = [step_asset(key, [], prepare, setup=setup) for setup, key in setups.items()]
    assets += [step_asset(key, [setups[variant.setup]], tune, variant=variant) for variant, key in searches.items()]
    for variant in variants:
        deps = [setups[variant.setup], *([searches[variant.tuned_as]] if searches else [])]
        for seed in seeds_of(settings):
            key = key_of(variant.setup.name, variant.name, f"seed_{seed}")
            assets.append(step_asset(key, deps, fit, variant=variant, seed=seed))
    return assets


def benchmark_definitions(settings: BenchmarkSettings, benchmark: Benchmark | None = None) -> Definitions:
    """The settings decide which assets exist, so they are fixed when the definitions load."""

    @resource
    def open_benchmark() -> Iterator[Benchmark]:
        with ExitStack() as held:
            with plain_failures():
                benchmark = held.enter_context(opened(settings))
            yield benchmark

    trainings = training_assets(settings)
    assets = [*trainings, step_asset(key_of("report"), [each.key for each in trainings], report)]
    return Definitions(assets, resources={"benchmark": benchmark or open_benchmark}, executor=in_process_executor)


def run_benchmark(settings: BenchmarkSettings, cluster: str | None = None) -> Benchmark:
    """Bring every asset up to date in this process, after the Dask cluster at that address has done what it can."""
    with opened(settings) as benchmark, DagsterInstance.ephemeral(settings=NO_TELEMETRY) as instance:
        if cluster:
            from cassim.assets.cluster import embed_on_cluster, train_on_cluster

            embed_on_cluster(benchmark.preparation.input, cluster)
            train_on_cluster(settings, cluster)
        try:
            benchmark_definitions(settings, benchmark).resolve_implicit_global_asset_job_def().execute_in_process(
                QUIET, instance
            )
        except Failure as failure:
            raise CassimError(failure.description) from None
    return benchmark
