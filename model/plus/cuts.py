"""Training examples: each message observed at several ages, with fresh or stale history.

An unfinished message gives examples too. Their outcomes end early, and the models are told where.
"""

import numpy as np

from cassim.model.cascades import Cases, Examples
from cassim.model.ragged import Array
from cassim.model.world import Task, World

SIZEABLE = 3  # the observed size from which a cascade informs the forecasts of larger ones
YOUNGEST = 1 / 256  # of the observation window; below it, only the moment of posting is trained
STALE_SHARE = 0.4  # a served model's history stops when it is trained, so this share of the examples lags too
STRANGER_SHARE = 0.06  # of the wide cuts hide who their early adopters are, as live messages of newcomers will


def usual_cuts(world: World, messages: Array, cuts: int, limit: int, random: np.random.Generator) -> Examples:
    """The latest sizeable cascades, at the task's age and around it."""
    ages = world.task.observe * np.exp(random.normal(0, 0.8, cuts * len(messages)))
    ages[::cuts] = world.task.observe
    messages, ages, observed = open_cuts(world, np.repeat(messages, cuts), ages)
    kept = np.flatnonzero(observed >= min(SIZEABLE, np.quantile(observed, 0.9)))[-limit:]
    return with_lags(world, world.examples(messages[kept], ages[kept]), random)


def wide_cuts(world: World, messages: Array, cuts: int, limit: int, random: np.random.Generator) -> Examples:
    """Messages of all sizes at all ages. Where there are too many, small ones are thinned first."""
    task, count = world.task, cuts * len(messages)
    ages = np.exp(random.uniform(np.log(YOUNGEST * task.observe), np.log(task.horizon), count))
    near = random.random(count) < 0.35
    ages[near] = task.observe * np.exp(random.normal(0, 1, near.sum()))
    ages[random.random(count) < 0.04] = 0
    messages, ages, observed = open_cuts(world, np.repeat(messages, cuts), ages)
    kept = np.sort(np.argsort(random.exponential(size=len(ages)) / np.minimum(observed, 10))[:limit])
    examples = with_lags(world, world.examples(messages[kept], ages[kept]), random)
    early = examples.cases.early
    early.user[np.repeat(random.random(len(kept)) < STRANGER_SHARE, early.sizes)] = world.history.users
    return examples


def latest_cuts(world: World, messages: Array, limit: int) -> Examples:
    """The latest messages of a scored size, at the task's age. The unfinished ones show where the data is drifting."""
    messages, _, observed = open_cuts(world, messages, np.full(len(messages), world.task.observe))
    return world.examples(messages[observed >= world.task.min_observed][-limit:])


def open_cuts(world: World, messages: Array, ages: Array) -> tuple[Array, Array, Array]:
    """The cuts with some known time after them, and their observed sizes. Nothing here looks at an outcome."""
    windows = world.windows(messages)
    is_open = (windows > 1.2 * ages) | ((windows == world.task.horizon) & (windows > ages))
    messages, ages = messages[is_open], ages[is_open].astype(np.int64)
    return messages, ages, world.history.cascades.sizes_at(messages, ages)


def with_lags(world: World, examples: Examples, random: np.random.Generator) -> Examples:
    if world.task.retrospective:
        return examples
    count = examples.cases.n
    lag = (random.random(count) < STALE_SHARE) * random.random(count) * world.task.profile_window
    return examples._replace(cases=examples.cases._replace(lag=lag.astype(np.int64)))


def distance_from_usual(task: Task, cases: Cases) -> Array:
    """How far each age is from the task's, as a natural log."""
    return np.abs(np.log(np.maximum(cases.age, 1) / task.observe))


def circumstances(world: World, cases: Cases, windows: Array) -> Array:
    """How far ahead each forecast reaches, how stale its history is, and when it is made."""
    task, now = world.task, world.sight(cases).now
    columns = [
        np.log2(windows / task.horizon),
        np.log2(np.clip(windows / np.maximum(cases.age, YOUNGEST * task.observe), 1, None)),
        np.log1p(np.minimum(cases.cutoff - now, task.profile_window) / task.horizon),
        (np.minimum(cases.early.posted_at, task.end) - world.history.cascades.posted_at[0]) / task.horizon,
    ]
    return np.stack(columns, axis=1).astype(np.float32)
