import math

import numpy as np
import polars as pl
import pytest
from operating import plan_of
from worlds import simulated_setting

from cassim.model.forecasters.naive import Naive
from cassim.model.options import CasSimOptions, Options, TreeOptions
from cassim.pipeline.benchmark.fitting import fit_and_score, with_older_profiles
from cassim.pipeline.benchmark.search import best_of, search, validation_loss
from cassim.pipeline.training.splits import with_role


def bowl(number, options):
    return (math.log10(options.learning_rate) + 5) ** 2


def test_the_search_starts_from_the_given_options_and_keeps_to_the_papers_ranges():
    start = CasSimOptions(hidden=8, layers=2)
    trials = search(start, 12, bowl)
    assert len(trials) == 12 and trials[0].options == start
    for options, _ in trials[1:]:
        assert 1e-8 <= options.learning_rate <= 0.1 and 1e-8 <= options.l2 <= 0.1
        assert options.hidden in (32, 64) and options.layers == 2
    assert 1e-6 < best_of(trials).options.learning_rate < 1e-4
    assert search(start, 7, bowl) == trials[:7]


def test_trees_are_searched_in_their_own_terms():
    drawn = [options for options, _ in search(TreeOptions(), 8, bowl)[1:]]
    assert all(0.01 <= options.learning_rate <= 0.3 and options.l2 >= 0.1 for options in drawn)
    assert len({options.leaves for options in drawn}) > 1 < len({options.adopter_leaves for options in drawn})


def test_trials_that_fail_are_never_chosen():
    trials = search(CasSimOptions(), 8, lambda number, _: 1.0 if number == 6 else math.inf)
    assert best_of(trials) is trials[6]


def test_a_model_is_judged_on_what_it_forecasts():
    scores = pl.DataFrame({"message_id": ["a", "b"], "msle": [1.0, 2.0], "map100": [0.25, None]})
    assert validation_loss(scores) == 1.25
    assert validation_loss(scores.drop("msle")) == -0.25
    assert validation_loss(scores.drop("map100")) == 1.5
    assert validation_loss(None) == math.inf


class Spy(Naive):
    """Notes every message that it is given, or of which a world shows it any adoption."""

    def fit(self, world, train, validation):
        self.seen = {*train, *validation, *np.flatnonzero(world.history.cascades.sizes)}
        super().fit(world, train, validation)

    def predict(self, world, cases):
        self.seen |= {*cases.message, *np.flatnonzero(world.history.cascades.sizes)}
        return super().predict(world, cases)


def small_setting(protocol):
    return simulated_setting(protocol, users=200, messages=300)


@pytest.mark.parametrize("protocol", ["time", "paper"])
def test_a_trial_never_sees_a_test_message(protocol):
    setting = small_setting(protocol)
    splits, plan = setting.splits, plan_of(fit_end=setting.known.task.end)
    test, trial, final = set(with_role(splits, "test")), Spy(Options()), Spy(Options())
    _, scores = fit_and_score(trial, setting.world, splits, plan, "validation")
    assert trial.seen and not trial.seen & test
    finished = pl.Series(setting.known.windows(np.arange(len(splits))) == setting.known.task.horizon)
    assert scores["message_id"].equals(splits.filter("scored", finished, role="validation")["message_id"])
    _, scores = fit_and_score(final, setting.world, splits, plan, "test")
    assert final.seen & test
    assert scores["message_id"].equals(splits.filter("scored", role="test")["message_id"])


def test_older_profiles_end_that_much_longer_before_each_message():
    setting = small_setting("time")
    world, cases = setting.world, setting.test.cases
    view = with_older_profiles(world, 2).visibility(cases).view
    limit = cases.early.posted_at - 2 * world.task.profile_window
    assert (view >= 0).all()
    assert (world.profiles.ends[view] < limit).all() and (world.profiles.ends[view + 1] >= limit).all()
