"""The hyperparameter search, over the ranges in the paper's section 6."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from cassim.model.options import Options

RATES = (1e-8, 1e-1)  # for the learning rate and for L2
WIDTHS = (32, 64)
SEARCHED = ("learning_rate", "l2", "hidden")
RANDOM_TRIALS = 4  # before the sampler follows the losses


class Trial(NamedTuple):
    options: Options
    loss: float  # infinite where the model could not be trained


def search(start: Options, trials: int, loss_of: Callable[[int, Options], float]) -> list[Trial]:
    """The first trial is `start` itself. The same losses give the same trials, so a search resumes by replaying."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=start.seed)
    study = optuna.create_study(sampler=sampler)
    done = [Trial(start, loss_of(0, start))]
    for number in range(1, trials):
        trial = study.ask()
        options = replace(
            start,
            learning_rate=trial.suggest_float("learning_rate", *RATES, log=True),
            l2=trial.suggest_float("l2", *RATES, log=True),
            hidden=trial.suggest_categorical("hidden", WIDTHS),
        )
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
