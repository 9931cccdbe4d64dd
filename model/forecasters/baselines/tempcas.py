"""An approximation of TempCas (Tang, Liao, Huang, Xu, Zhu and Shen, AAAI 2021), from summaries of it.

No code, layer sizes or exact sampling rule were found, so the sizes and the rule here are ours. As in TempCas, a
BiGRU with attention reads critical paths, an attention CNN and an LSTM read the growth per time slot, and attention
fuses these with the cascade's scale. The critical paths are the deepest 8 and the 8 through the greatest hubs, among
the first 200 adopters. `size_model` has further departures.
"""

import numpy as np
import torch
from torch import Tensor, nn

from cassim.model.data.cascades import Cases
from cassim.model.data.ragged import Array
from cassim.model.data.world import World
from cassim.model.forecasters.baselines.local_graph import case_of, depths, early_graph, follower_counts
from cassim.model.forecasters.baselines.neural import BiGRU, softmax_over
from cassim.model.forecasters.baselines.size_model import SizeModel, SizeNetwork

ADOPTERS, PATHS, STEPS, SLOTS = 200, 8, 8, 12  # paths of each kind, users on a path, and slots of time


def critical_paths(parent: Array, children: Array, present: Array) -> Array:
    """[cases, 2 * PATHS, STEPS]: positions from a leaf towards the author, padded with -1."""
    rows, through_hubs = np.arange(len(parent)), np.zeros(parent.shape)
    for v in range(1, parent.shape[1]):
        through_hubs[:, v] = (through_hubs + children)[rows, parent[:, v]]
    is_leaf = np.pad(present & (children == 0), [(0, 0), (0, PATHS)])
    scores = (np.pad(score, [(0, 0), (0, PATHS)]) for score in (depths(parent), through_hubs))
    leaf = np.hstack([np.argsort(np.where(is_leaf, -s, 1), 1, kind="stable")[:, :PATHS] for s in scores])
    steps = [np.where(is_leaf[rows[:, None], leaf], leaf, -1)]
    for _ in range(STEPS - 1):
        steps.append(np.where(steps[-1] >= 0, parent[rows[:, None], steps[-1]], -1))
    return np.stack(steps, 2)


class AttentionPool(nn.Linear):
    def pool(self, values: Tensor, present: Tensor) -> Tensor:
        return (softmax_over(self(values.tanh())[..., 0], present)[..., None] * values).sum(-2)


class TemporalReader(SizeNetwork):
    def __init__(self, width: int) -> None:
        super().__init__(2 * width, width, width // 2)
        self.gru, self.scale = BiGRU(3, width), nn.Linear(4, 2 * width)
        self.convolution, self.slot_attention = nn.Conv1d(2, width, 3, padding=1), nn.Conv1d(width, 1, 3, padding=1)
        self.lstm = nn.LSTM(width, 2 * width, batch_first=True)
        self.over_steps, self.over_paths, self.fusion = (AttentionPool(2 * width, 1) for _ in range(3))

    def forward(self, paths: Tensor, present: Tensor, scale: Tensor, series: Tensor) -> tuple[Tensor, float]:
        """Shapes: [cases, paths, STEPS, 3], [cases, paths, STEPS], [cases, 4] and [cases, 2, SLOTS]."""
        states = self.gru(paths.flatten(0, 1), present.flatten(0, 1)).unflatten(0, paths.shape[:2])
        structure = self.over_paths.pool(self.over_steps.pool(states, present), present[:, :, 0])
        slots = self.convolution(series).relu()
        trend = self.lstm((slots * self.slot_attention(slots).sigmoid()).transpose(1, 2))[0][:, -1]
        views = torch.stack([structure, self.scale(scale), trend], 1)
        return self.fusion.pool(views, torch.ones_like(views[..., 0])), 0.0


class TempCas(SizeModel):
    def build(self) -> nn.Module:
        return TemporalReader(self.options.hidden)

    def inputs(self, world: World, cases: Cases) -> tuple[Array, ...]:
        graph, rows = early_graph(world, cases, ADOPTERS), np.arange(cases.n)
        children, depth, count = graph.tree.sum(1), depths(graph.parent), graph.present.sum(1)
        followers = follower_counts(world, cases, case_of(graph.user), graph.user)
        nodes = np.stack([np.log1p(children), np.log1p(followers) / 2, 2 * graph.progress], 2)
        paths = critical_paths(graph.parent, children, graph.present)
        scale = [count, (graph.present & (children == 0)).sum(1), depth.max(1), depth.sum(1) / count]
        sizes = np.stack([cases.early.sizes_at(rows, cases.age * slot // SLOTS) for slot in range(1, SLOTS + 1)], 1)
        series = np.stack([np.log1p(np.diff(sizes, prepend=1)), np.log2(sizes[:, -1:] / sizes)], 1)
        return nodes[rows[:, None, None], paths], paths >= 0, np.log1p(np.stack(scale, 1)) - 1, series
