"""CasCN (Chen, Zhou, Zhang, Trajcevski, Zhong and Zhang, ICDE 2019): a graph-convolutional LSTM over snapshots.

The signal is the growing adjacency matrix of the first 100 adopters, and the convolution uses the Laplacian of the
directed cascade. Departures, beyond those of `size_model`: there is one snapshot per time bin, not per share, in
which every adopter so far has a self-loop; missing parents are imputed as `early_graph` says.
"""

import numpy as np
import torch
from torch import Tensor, nn

from cassim.model.data.cascades import Cases
from cassim.model.data.ragged import Array
from cassim.model.data.world import World
from cassim.model.forecasters.baselines.local_graph import TIME_BINS, early_graph
from cassim.model.forecasters.baselines.size_model import SizeModel, SizeNetwork

ADOPTERS, TELEPORT = 100, 0.05  # the latter is the probability that the walk jumps anywhere


def directed_laplacian(leads_to: Array) -> Array:
    """D^(1/2) (I - P) D^(-1/2), for the teleporting walk P and its stationary distribution D."""
    nodes, ways = len(leads_to), leads_to.sum(1, keepdims=True)
    walk = np.where(ways > 0, leads_to / np.maximum(ways, 1), 1 / nodes)
    root = np.sqrt(np.linalg.solve(np.eye(nodes) - (1 - TELEPORT) * walk.T, np.full(nodes, TELEPORT / nodes)))
    return root[:, None] * (np.eye(nodes) - (1 - TELEPORT) * walk - TELEPORT / nodes) / root


class SnapshotReader(SizeNetwork):
    def __init__(self, width: int) -> None:
        super().__init__(width, width, width // 2)
        # The four gates, for each of the two Chebyshev terms.
        self.from_signal = nn.Parameter(0.3 * torch.randn(ADOPTERS, 8 * width))
        self.from_hidden = nn.Linear(width, 8 * width)
        nn.init.ones_(self.from_hidden.bias)
        self.decay = nn.Parameter(torch.linspace(-1, 1, TIME_BINS))  # starts as a contrast of late and early

    def forward(self, adjacency: Tensor, laplacian: Tensor, arrived: Tensor) -> tuple[Tensor, float]:
        """Shapes: two of [cases, nodes, nodes], and [cases, TIME_BINS, nodes]."""
        hidden = cell = adjacency.new_zeros(*adjacency.shape[:2], self.from_hidden.in_features)
        signal = adjacency @ self.from_signal[: adjacency.shape[1]]  # a node's row is whole from when it arrives
        snapshots = []
        for active in arrived[..., None].unbind(1):
            own, spread = (signal * active + self.from_hidden(hidden)).chunk(2, 2)
            enter, forget, leave, candidate = torch.baddbmm(own, laplacian, spread).chunk(4, 2)
            cell = forget.sigmoid() * cell + enter.sigmoid() * candidate.tanh()
            hidden = leave.sigmoid() * cell.tanh()
            snapshots.append((hidden * active).sum(1))
        return torch.stack(snapshots, 2) @ self.decay / arrived[:, -1].sum(1, keepdim=True), 0.0


class CasCN(SizeModel):
    def build(self) -> nn.Module:
        return SnapshotReader(self.options.hidden)

    def inputs(self, world: World, cases: Cases) -> tuple[Array, ...]:
        graph = early_graph(world, cases, ADOPTERS)
        tree = graph.tree
        laplacian = np.zeros(tree.shape)
        for case, count in enumerate(graph.present.sum(1)):
            # Chebyshev terms take 2 L / lambda_max - I, and lambda_max is taken as 2.
            laplacian[case, :count, :count] = directed_laplacian(tree[case, :count, :count].T) - np.eye(count)
        return tree | np.eye(tree.shape[1], dtype=bool), laplacian, graph.arrived
