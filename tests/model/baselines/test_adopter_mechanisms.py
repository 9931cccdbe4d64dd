"""The idea that defines each model that ranks adopters."""

import numpy as np
import pytest
import torch
from tiny_world import cases_of, tiny_world

from cassim.model.forecasters.base import forecaster_class
from cassim.model.forecasters.baselines import deepdiffuse, dyhgcn, forest, snidsa, topolstm
from cassim.model.forecasters.baselines.coadoption import CoAdoption
from cassim.model.forecasters.baselines.next_adopter import average_precision
from cassim.model.forecasters.registry import options_for

ADOPTIONS = np.ones(12)
CASCADES = {1000 * i: [(i % 3, 0), (3 + i % 4, 10), (7, 30), (8 + i % 2, 100)] for i in range(1, 9)}
FOLLOWS = [(0, 7, 3), (0, 3, 0), (0, 8, 7), (0, 4, 1)]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def fit(name, world, epochs=1, hidden=8):
    model, messages = (
        forecaster_class(name)(options_for(name, hidden=hidden, user_width=hidden, epochs=epochs)),
        np.arange(len(world.fold)),
    )
    model.fit(world, messages[:-2], messages[-2:])
    return model


@pytest.mark.parametrize("name", ["forest", "deepdiffuse", "topolstm", "snidsa", "dyhgcn"])
def test_no_step_sees_a_later_one(name):
    world = tiny_world(CASCADES, FOLLOWS)
    model, case = fit(name, world), cases_of(world, 3)
    short, whole = (model.network(*model.encode(world, case, np.array([0]), np.array([stop]))) for stop in (2, 3))
    torch.testing.assert_close(short, whole[:, :2])


def test_sequences_see_no_edge_that_their_own_shares_made():
    world = tiny_world(CASCADES, [(0, 4, 1), (1030, 7, 1)])
    model = snidsa.SNIDSA(options_for("snidsa"), {"vocabulary/user": np.arange(12)})
    first, fourth = model.ask(world, cases_of(world, 0, 3))[0][2][:, 0]
    assert (first[first > 0] - 1).tolist() == [4]
    assert (fourth[fourth > 0] - 1).tolist() == [4, 7]


def test_topolstm_is_an_lstm_on_a_chain_and_sums_its_predecessors_otherwise():
    network, row = topolstm.TopologicalLSTM(ADOPTIONS, 4), torch.tensor([[3, 1, 2]])
    cell, order = torch.nn.LSTMCell(4, 4, bias=True), torch.arange(16).view(4, 4)[[0, 1, 3, 2]].flatten()
    cell.weight_ih.data, cell.weight_hh.data = network.from_user.weight[order], network.from_hidden.weight[order]
    cell.bias_ih.data, cell.bias_hh.data = network.from_user.bias[order], torch.zeros(16)
    vectors = network.users(row)[0]
    first = cell(vectors[0])
    second = cell(vectors[1], first)
    for follows_author, inbox in ((0.0, second), (1.0, (first[0] + second[0], first[1] + second[1]))):
        precedes = torch.tensor([[[0, 0, 0], [1, 0, 0], [follows_author, 1, 0]]])
        expected = (first[0] + second[0] + cell(vectors[2], inbox)[0]) / 3
        torch.testing.assert_close(network(row, torch.ones(1, 3), precedes)[0, 2], expected)


def test_snidsa_s_context_is_an_attended_mean_of_the_neighbours():
    network = snidsa.StructureAttention(ADOPTIONS, 3, 4)
    torch.nn.init.normal_(network.users.weight)
    projected = network.project(network.users.weight)
    scores = network.own_score(projected[1]) + network.neighbour_score(projected[[2, 5]])[:, 0]
    expected = torch.nn.functional.elu(torch.nn.functional.leaky_relu(scores, 0.2).softmax(0) @ projected[[2, 5]])
    found = network.context(projected[None, [1, 1]], torch.tensor([[[2, 0, 5], [0, 0, 0]]]))[0]
    torch.testing.assert_close(found, torch.stack([expected, torch.zeros(4)]))


def test_deepdiffuse_looks_where_its_location_says_and_reads_time():
    network = deepdiffuse.Glimpses(ADOPTIONS, 8).eval()
    for location, step in ((0.2, 1), (0.9, 8)):
        assert network.attention(torch.zeros(1, 10, 8), torch.full((1, 10, 1), location))[0, -1].argmax() == step
    row, present = torch.tensor([[1, 2, 3]]), torch.ones(1, 3)
    assert not torch.allclose(network(row, present, torch.zeros(1, 3)), network(row, present, torch.ones(1, 3)))


def test_dyhgcn_reads_each_adopter_in_a_snapshot_from_before_they_came():
    cascades = {0: [(0, 0), (1, 10)], 1000: [(2, 0), (3, 10), (0, 20)], 2000: [(1, 0), (2, 5)], 3000: [(1, 0), (3, 5)]}
    model = fit("dyhgcn", tiny_world(cascades, [(1015, 0, 2)]))
    kept = model.part("snapshots")

    def linked(user, time):
        row = model.snapshot_at(time) * (model.users + 1) + user + 1
        return set(kept["row"][kept["ptr"][row] : kept["ptr"][row + 1]] - 1) - {user}

    assert [linked(0, time) for time in (10, 11, 1020, 1021)] == [set(), {1}, {1}, {1, 2, 3}]
    assert linked(1, 9000) == {0}  # the last two cascades are for validation


def test_dyhgcn_keeps_the_strongest_edges(monkeypatch):
    monkeypatch.setattr(dyhgcn, "NEIGHBOURS", 1)
    matrix = dyhgcn.mean_over_neighbours(np.array([1, 1, 3, 0]), np.array([2, 3, 1, 1]), 4)
    assert matrix.toarray()[1].tolist() == [0, 0.5, 0, 0.5]


def test_forest_learns_when_to_stop_from_its_reward():
    dies, spreads = [(0, 0), (1, 10)], [(2, 0), (3, 10), (4, 100)]
    world = tiny_world({1000 * i: spreads if i % 2 else dies for i in range(12)})
    model = fit("forest", world, epochs=4, hidden=32)
    np.testing.assert_allclose(model.predict(world, cases_of(world, 10, 11)).size, [2, 3], rtol=0.05)


def test_forest_draws_without_replacement():
    log_chances = forest.without_replacement(torch.tensor([0.5, 0.3, 0.2]).log(), torch.tensor([1, 0]))
    assert log_chances.exp().tolist() == pytest.approx([0.3, 0.5 / 0.7])


def test_forest_s_reward_reaches_its_choice_of_users():
    world = tiny_world(CASCADES | {9000: [(0, 0), (1, 5)], 9100: [(0, 0), (1, 5)], 9200: [(0, 0), (1, 5)]})
    model = fit("forest", world)
    network, episode = model.network.train(), model.episodes(world, world.examples(np.arange(9)))[0]
    stops, _ = network.roll_out(*episode[:3])
    torch.testing.assert_close(stops.sum(2), torch.ones(forest.ROLLOUTS, 9))
    model.loss(network, episode).backward()
    assert network.bias.weight.grad.abs().sum() > 0  # which only the chances of the drawn users depend on


def test_coadoption_adds_up_the_squared_cosines_of_visible_messages():
    cascades = {
        0: [(0, 0), (1, 1), (2, 2), (3, 3)],  # cosine squared 4 / 8
        10: [(1, 0), (3, 1), (4, 2), (6, 5000)],  # 1 / 6, as 6 has yet to come
        20: [(5, 0)],
        1000: [(0, 0), (1, 10), (7, 100)],
    }
    world = tiny_world(cascades)
    model = CoAdoption(options_for("co-adoption"))
    model.fit(world.until(900), np.arange(2), np.array([2]))
    _, user, share = model.scores(world, cases_of(world, 3))
    assert user.tolist() == [3, 2, 4, 5]
    np.testing.assert_allclose(share, np.array([4, 3, 1, 0]) / 8, atol=1e-6)


def test_training_stops_by_the_average_precision_of_the_ranking():
    scores = torch.tensor([[0.0, 3, 2, 1], [0.0, 1, 2, 3]])
    later = torch.tensor([[0, 0], [1, 3]])  # the first case gains its first and third choice, and a stranger
    found = average_precision(scores, later, torch.tensor([3, 1]))
    assert found.tolist() == pytest.approx([(1 + 2 / 3) / 3, 0])
