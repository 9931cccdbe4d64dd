"""DeepCas (Li, Ma, Guo and Mei, WWW 2017): a BiGRU reads random walks over the early adopters' graph.

Departures, beyond those of `size_model`: user vectors come from `global_graph` instead of node2vec, and are not
fine-tuned; the walks cover the first 200 adopters; the L1 penalty is on the last layers only.
"""

import numpy as np
import torch
from torch import Tensor, nn

from cassim.model.data.cascades import Cases, Examples
from cassim.model.data.ragged import Array
from cassim.model.data.world import World
from cassim.model.forecasters.baselines.base import require_edges
from cassim.model.forecasters.baselines.global_graph import embed_graphs, graph_vectors
from cassim.model.forecasters.baselines.local_graph import case_of, early_graph
from cassim.model.forecasters.baselines.neural import BiGRU
from cassim.model.forecasters.baselines.size_model import SizeModel, SizeNetwork

ADOPTERS, WALKS, STEPS, GROUP, VECTOR = 200, 200, 10, 20, 50  # a group of walks shares one weight
L1 = 5e-5


def random_walks(leads_to: Array, draws: Array) -> Array:
    """Walks along leads_to[u, v], which favour nodes with many ways on, and end in -1s at one with none."""
    weight = leads_to.sum(1) + 0.01  # so that a leaf can be reached
    cumulative = np.vstack([leads_to * weight, weight]).cumsum(1)  # the last row picks the start
    walks = np.full(draws.shape, -1)
    going, at = np.arange(len(draws)), np.full(len(draws), len(weight))
    for step in range(draws.shape[1]):
        going, at = (values[cumulative[at, -1] > 0] for values in (going, at))
        at = (cumulative[at] > draws[going, step, None] * cumulative[at, -1:]).argmax(1)
        walks[going, step] = at
    return walks


class WalkReader(SizeNetwork):
    def __init__(self, width: int) -> None:
        super().__init__(2 * width, width, width // 2)
        self.gru = BiGRU(VECTOR, width)
        self.step_logits = nn.Parameter(torch.zeros(STEPS))
        self.group_logit = nn.Parameter(torch.tensor(2.0))

    def walk_weights(self, size: Tensor) -> Tensor:
        """Geometric over groups of walks: the larger the cascade, the more groups count. [cases, WALKS]"""
        q = self.group_logit.sigmoid() ** ((1 + size[:, None].log()) / np.log(2))
        return q * (1 - q) ** (torch.arange(WALKS, device=size.device) // GROUP) / GROUP

    def forward(self, vectors: Tensor, walks: Tensor, walk_of: Tensor, size: Tensor) -> tuple[Tensor, Tensor | float]:
        """`walks` are the batch's distinct walks, over the rows of `vectors`; `walk_of` [cases, WALKS] names them."""
        present = (walks >= 0).float()
        weight = self.step_logits.softmax(0)[: walks.shape[1]] * present
        read = (self.gru(vectors[walks], present) * weight[..., None]).sum(1)
        summary = nn.functional.embedding_bag(walk_of, read, mode="sum", per_sample_weights=self.walk_weights(size))
        return summary, L1 * sum(weights.abs().sum() for weights in self.head.parameters())


class DeepCas(SizeModel):
    def prepare(self, world: World, train: Examples, validation: Examples | None) -> None:
        require_edges(world, "DeepCas")
        self.keep("graph", embed_graphs(world, train.cases, self.part("graph"), VECTOR, self.options.seed))

    def build(self) -> nn.Module:
        return WalkReader(self.options.hidden)

    def inputs(self, world: World, cases: Cases) -> tuple[Array, ...]:
        graph = early_graph(world, cases, ADOPTERS)
        # Every case walks by the same draws, so its walks do not depend on its batch.
        draws, walks = np.random.default_rng(self.options.seed).random((WALKS, STEPS)), []
        for case, (edges, count) in enumerate(zip(graph.follows | graph.tree, graph.present.sum(1), strict=True)):
            walk = random_walks(edges[:count, :count].T, draws)
            walks.append(np.where(walk >= 0, walk + case * len(edges), -1))
        distinct, walk_of = np.unique(np.concatenate(walks), axis=0, return_inverse=True)
        vectors = graph_vectors(self.part("graph"), world, cases, case_of(graph.user), graph.user)
        distinct = distinct[:, (distinct >= 0).any(0)]
        return vectors.reshape(-1, VECTOR), distinct, walk_of.reshape(-1, WALKS), cases.observed.astype(float)
