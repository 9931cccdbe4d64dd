"""The hyperparameter search, over the options that a model has."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from cassim.model.options import NetworkOptions, Options, RidgeOptions, TreeOptions

# A tuple is a range on a log scale, and a list is a choice. The networks' are those of the paper's section 6.
SPACES: dict[type[Options], dict[str, Any]] = {
    NetworkOptions: {"learning_rate": (1e-8, 0.1), "l2": (1e-8, 0.1), "hidden": [32, 64]},
    RidgeOptions: {"l2": (1, 1e4)},
    TreeOptions: {
        "learning_rate": (0.01, 0.3),
        "l2": (0.1, 100),
        "leaves": [4, 8, 16, 32],
        "adopter_learning_rate": (0.01, 0.3),
        "adopter_leaves": [12, 24, 48],
    },
}
SEARCHED = tuple(dict.fromkeys(name for space in SPACES.values() for name in space))
RANDOM_TRIALS = 4  # before the sampler follows the losses


class Trial(NamedTuple):
    options: Options
    loss: float  # infinite where the model could not be trained


def space_of(options: Options) -> dict[str, Any]:
    return next((space for kind, space in SPACES.items() if isinstance(options, kind)), {})


def searched_values(options: Options) -> dict[str, Any]:
    return {name: getattr(options, name) for name in space_of(options)}


def search(start: Options, trials: int, loss_of: Callable[[int, Options], float]) -> list[Trial]:
    """The first trial is `start` itself. The same losses give the same trials, so a search resumes by replaying."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=start.seed)
    study = optuna.create_study(sampler=sampler)
    done = [Trial(start, loss_of(0, start))]
    for number in range(1, trials):
        trial = study.ask()
        for name, values in space_of(start).items():
            if isinstance(values, list):
                trial.suggest_categorical(name, values)
            else:
                trial.suggest_float(name, *values, log=True)
        options = replace(start, **trial.params)
        done.append(Trial(options, loss_of(number, options)))
        study.tell(trial, done[-1].loss)
    return done


def best_of(trials: list[Trial]) -> Trial:
    """Of equals, the first."""
    return min(trials, key=lambda trial: trial.loss)


def validation_loss(scores: pl.DataFrame | None) -> float:
    """MSLE minus MAP@100, of which a model is judged only on what it forecasts."""
    if scores is None:
        return math.inf
    means = scores.mean().row(0, named=True)
    return (means.get("msle") or 0.0) - (means.get("map100") or 0.0)
