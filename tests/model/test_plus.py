"""Values worked out by hand. The task's age is 60 and its horizon 600."""

from math import e, log, log2
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from tiny_world import cases_of, tiny_world

from cassim.model.features.columns import Features
from cassim.model.forecasters.base import LEVELS
from cassim.model.forecasters.plus import adopters, calibration, growth, kernel, sampling
from cassim.model.forecasters.plus.forecaster import usual_share, usual_weight
from cassim.model.forecasters.plus.network import ranking_loss

WORLD = tiny_world({1000 * size: [(user, 0) for user in range(size)] + [(10, 300), (11, 400)] for size in (3, 4, 5)})


def test_the_usual_expert_takes_over_with_size_and_hands_over_with_age():
    cases = cases_of(WORLD)
    assert usual_share(WORLD.task, cases).tolist() == [0, 0.5, 1]
    assert usual_weight(WORLD.task, cases) == pytest.approx([0.216, 0.512, 1])
    older = cases_of(WORLD, 2, 2, 2)._replace(age=np.array([80, 120, 180]))
    assert usual_share(WORLD.task, older) == pytest.approx([1, 1.5 * (1 - log(2)), 0])


def test_every_message_counts_alike_and_an_unusual_one_half():
    examples = WORLD.examples(np.array([2, 2]), np.array([60, 300]))
    assert adopters.example_weights(WORLD, examples).tolist() == [1 / 2, 0.5 / 1]


def test_an_unfinished_message_is_an_example_only_well_before_the_datas_end():
    _, ages, _ = sampling.open_observations(WORLD.until(5120), np.array([2, 2, 1, 1]), np.array([99, 100, 599, 600]))
    assert ages.tolist() == [99, 599]


def test_circumstances():
    found = sampling.circumstances(WORLD, cases_of(WORLD, 2)._replace(lag=np.array([600])), np.array([300]))
    expected = {"window": -1, "lookahead": log2(5), "staleness": log(2), "date": 2000 / 600}
    assert dict(zip(found.names, found.values[0], strict=True)) == pytest.approx(expected)


def test_each_fold_is_predicted_from_the_others():
    target, weight = np.array([2.0, 4, 9]), np.array([1.0, 2, 1])
    coefficients, held_out = kernel.fit_folds(np.ones((3, 1)), target, weight, np.array([0, 0, 1]), penalty=1)
    assert coefficients == pytest.approx([19 / 5])
    assert held_out == pytest.approx([9 / 2, 9 / 2, 10 / 4])


def test_similarity_falls_with_the_stretched_distance():
    basis = {"stretch": np.array([2.0, 0]), "landmarks": np.array([[2.0, 0], [0, 0]])}
    assert kernel.similarities(basis, np.array([[1.0, 9]]))[0] == pytest.approx([1, e ** (-0.35 * 4)])


def test_errors_are_kept_apart_by_the_forecast_growth():
    found = growth.error_quantiles(np.array([0.0, 1, 4, 6]), np.array([-1.0, 1, -5, 5]), np.ones(4), strata=2)
    assert found["strata"].tolist() == [0.5, 5]
    assert found["quantiles"][:, np.isin(LEVELS, [0.1, 0.9])].tolist() == [[-1, 1], [-5, 5]]


def test_an_adopter_is_set_against_the_non_adopters_only():
    batch = SimpleNamespace(early=torch.tensor([0.0, 0, 0, 1]), case=torch.zeros(4).long(), observed=torch.ones(1))
    adopted = torch.tensor([1.0, 0, 0, 0])
    loss = ranking_loss(torch.tensor([2.0, 1, 3, 50]).log(), batch, adopted, adopted)
    assert loss.item() == pytest.approx(-log(2 / 6))


def test_probabilities_and_their_shift():
    scored = calibration.Scored(
        np.zeros(2, int), np.arange(2), np.log([0.75, 0.25]), Features.of(entropy=np.array([3.0]))
    )
    model = {"mean": np.ones(1), "scale": np.array([0.5]), "weights": np.log([4.0]), "line": np.array([0.0, 1])}
    assert calibration.probabilities(model, scored, 0) == pytest.approx([3 / 4, 1 / 2])  # odds of 4 times the share
    assert calibration.held_out_shift(model, scored, np.ones(2)) == pytest.approx(log(12 / 11.25) / 61)
