"""`cassim`: the paper's model, simulated on each case's frontier."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cassim.model.cascades import Cases, Examples
from cassim.model.evidence.frontier import Frontiers
from cassim.model.forecaster import Estimate, Forecaster, rank_users
from cassim.model.network.batch import Batch, frontier_batches
from cassim.model.network.blocks import pick_device, side_by_side
from cassim.model.network.losses import adopter_loss, size_loss
from cassim.model.network.simulation import CasSimNetwork
from cassim.model.network.training import load_weights, train_or_refit
from cassim.model.options import CasSimOptions
from cassim.model.ragged import Array, end_to_end
from cassim.model.world import World


class Labelled(NamedTuple):
    batch: Batch
    adopted: Tensor  # [nodes]
    size: Tensor  # [cases]


class CasSim(Forecaster):
    options: CasSimOptions

    def build_network(self, text_width: int) -> CasSimNetwork:
        options = self.options
        return CasSimNetwork(options.hidden, options.layers, text_width, one_role="roles" in options.without)

    def start_near(self, network: CasSimNetwork, train: Examples, base_rate: float) -> None:
        """Start at the base rate and the usual growth, so that training need not spend epochs getting there."""
        logs = np.log(train.cases.observed)
        slope = np.cov(logs, np.log1p(train.outcomes.new))[0, 1] / (logs.var() + 0.01)
        intercept = np.log1p(train.outcomes.new).mean() - slope * logs.mean() - np.log(base_rate * self.options.budget)
        rate = base_rate / (0.8 * self.options.layers)
        nn.init.constant_(network.self_activation.bias, np.log(rate / (1 - rate)))
        network.outside.data = torch.tensor([intercept, slope], dtype=torch.float32)

    def learn(self, world: World, train: Examples, validation: Examples | None) -> None:
        options = self.options
        order = np.random.default_rng(options.seed).permutation(train.cases.n)
        batches = self.label(world, train.take(order))
        held_out = self.label(world, validation) if validation else []
        hits, candidates = sum(b.adopted.sum() for b in batches), sum((1 - b.batch.early).sum() for b in batches)
        base_rate = float((hits + 1) / (candidates + 4))

        torch.manual_seed(options.seed)
        self.state["text_width"] = np.array([train.cases.early.text.shape[1]])
        network = self.build_network(int(self.state["text_width"][0]))
        self.start_near(network, train, base_rate)
        network.to(pick_device(options.device))

        def loss(labelled: Labelled) -> Tensor:
            probability, size = network(labelled.batch)
            adopters = adopter_loss(probability, labelled.adopted, 1 - labelled.batch.early, base_rate)
            return adopters + options.size_weight * size_loss(size, labelled.size, options.size_loss)

        train_or_refit(network, loss, batches, held_out, options, options.patience, self.state, self.checkpoints)
        self.network = network

    def label(self, world: World, examples: Examples) -> Sequence[Labelled]:
        labelled = []
        for rows, frontiers, batch in frontier_batches(world, examples.cases, self.options):
            part = examples.take(rows)
            targets = part.outcomes.adopted(frontiers.case, frontiers.user), part.size
            labelled.append(Labelled(batch, *(batch.early.new_tensor(target) for target in targets)))
        return labelled

    @cached_property
    def network(self) -> CasSimNetwork:
        network = self.build_network(int(self.state["text_width"][0]))
        load_weights(network, self.part("network"))
        return network.to(pick_device(self.options.device))

    def estimate(self, world: World, cases: Cases) -> Estimate:
        network = self.network

        @torch.no_grad()
        def simulate(job: tuple[Array, Frontiers, Batch]) -> tuple[Array, ...]:
            rows, frontiers, batch = job
            probability, size = (value.cpu().numpy() for value in network(batch))
            chosen = frontiers.is_candidate
            return size, rows[frontiers.case[chosen]], frontiers.user[chosen], probability[chosen]

        parts = side_by_side(simulate, frontier_batches(world, cases, self.options))
        size, case, user, probability = end_to_end(parts)
        return Estimate(np.log2(size / cases.observed), rank_users(case, user, probability, cases.n))
