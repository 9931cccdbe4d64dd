"""CasSeqGCN (Wang, Wang, Ran, Michalski and Jia, Expert Systems with Applications 2022).

Snapshots of one fixed graph differ in who is active. A GCN reads each, dynamic routing pools it, and an LSTM reads
the series. Departures, beyond those of `size_model`: it reads the first 100 adopters, with one snapshot per time bin;
states and log degrees are centred; only the first of the last layers has dropout.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from cassim.model.data.cascades import Cases
from cassim.model.data.ragged import Array
from cassim.model.data.world import World
from cassim.model.forecasters.baselines.local_graph import early_graph
from cassim.model.forecasters.baselines.neural import softmax_over
from cassim.model.forecasters.baselines.size_model import SizeModel, SizeNetwork

ADOPTERS, ROUNDS = 100, 3  # the rounds are those of the routing


def route(nodes: Tensor, present: Tensor) -> Tensor:
    """A mean of [..., nodes, width] in which the nodes that agree with it count more."""
    direction, agreement = nn.functional.normalize(nodes, dim=-1), torch.zeros_like(nodes[..., 0])
    for _ in range(ROUNDS):
        pooled = (softmax_over(agreement, present)[..., None] * nodes).sum(-2)
        agreement = (direction * nn.functional.normalize(pooled, dim=-1)[..., None, :]).sum(-1)
    return pooled


class StateReader(SizeNetwork):
    def __init__(self, width: int) -> None:
        super().__init__(width, width, width // 2)
        self.convolutions = nn.ModuleList(nn.Linear(*shape) for shape in pairwise([4, width, width, width]))
        self.vote = nn.Linear(width, width)
        self.lstm = nn.LSTM(width, width, 2, batch_first=True)
        self.dropout = nn.Dropout(0.1)
        for layer in (*self.convolutions, self.vote):
            nn.init.kaiming_normal_(layer.get_parameter("weight"))

    def forward(self, adjacency: Tensor, degrees: Tensor, arrived: Tensor) -> tuple[Tensor, float]:
        """Shapes: [cases, nodes, nodes], [cases, nodes, 2] and [cases, snapshots, nodes]."""
        active = arrived.transpose(1, 2)[..., None]
        nodes = torch.cat([4 * active - 2, 2 - 4 * active, degrees[:, :, None].expand(-1, -1, active.shape[2], -1)], 3)
        for convolution in self.convolutions:
            nodes = convolution((adjacency @ nodes.flatten(2)).view(nodes.shape)).relu()
        snapshots = route(self.vote(nodes).transpose(1, 2), arrived[:, -1:])
        return self.dropout(self.lstm(snapshots)[0][:, -1]), 0.0


class CasSeqGCN(SizeModel):
    def build(self) -> nn.Module:
        return StateReader(self.options.hidden)

    def inputs(self, world: World, cases: Cases) -> tuple[Array, ...]:
        graph = early_graph(world, cases, ADOPTERS)
        edges = graph.tree | graph.follows
        linked = edges | edges.transpose(0, 2, 1) | np.eye(edges.shape[1], dtype=bool)
        scale = linked.sum(2) ** -0.5
        degrees = np.log1p(np.stack([edges.sum(2), edges.sum(1)], 2)) - 1
        return linked * scale[:, :, None] * scale[:, None], degrees, graph.arrived
