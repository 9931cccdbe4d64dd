"""DeepHawkes (Cao, Shen, Cen, Ouyang and Cheng, CIKM 2017): a Hawkes process with learned parts.

User vectors stand for influence, a GRU along each share's path for self-excitation, and a weight per time bin for
decay. Departures, beyond those of `size_model`: missing parents are imputed as `early_graph` says; it reads the
first 500 adopters; a path that would pass 16 users skips the latest of them.
"""

import numpy as np
import torch
from torch import Tensor, nn

from cassim.model.data.cascades import Cases
from cassim.model.data.ragged import Array
from cassim.model.data.world import World
from cassim.model.forecasters.baselines.local_graph import TIME_BINS, case_of, depths, early_graph
from cassim.model.forecasters.baselines.size_model import SizeModel, SizeNetwork
from cassim.model.forecasters.baselines.vocabulary import UserTable
from cassim.model.options import UserVectorOptions

ADOPTERS, MAX_DEPTH = 500, 15
SLOW = 0.1  # scaling the user vectors slows their learning by as much, or they would memorise the cascades


class PathReader(SizeNetwork):
    def __init__(self, users: int, vector: int, width: int) -> None:
        super().__init__(width, width // 2, max(width // 4, 2))
        self.users = UserTable(users, vector, spread=0.1)
        self.cell = nn.GRUCell(vector, width)
        self.decay = nn.Parameter(torch.linspace(0, 4, TIME_BINS))

    def paths(self, row: Tensor, parent: Tensor, level_sizes: Tensor) -> Tensor:
        """Each path's last state. Paths share their beginnings, so each level of the trees is read once.

        Adopters are sorted by depth, and `parent` is a position in the level above.
        """
        sizes = level_sizes.tolist()
        levels: list[Tensor] = []
        for vectors, above in zip((SLOW * self.users(row)).split(sizes), parent.split(sizes), strict=True):
            levels.append(self.cell(vectors, levels[-1].index_select(0, above) if levels else None))
        return torch.cat(levels)

    def forward(
        self, row: Tensor, parent: Tensor, level_sizes: Tensor, time_bin: Tensor, case: Tensor, count: Tensor
    ) -> tuple[Tensor, float]:
        weighted = self.paths(row, parent, level_sizes) * self.decay[time_bin, None]
        return weighted.new_zeros(len(count), weighted.shape[1]).index_add(0, case, weighted) / count[:, None], 0.0


class DeepHawkes(SizeModel):
    options: UserVectorOptions

    def build(self) -> nn.Module:
        return PathReader(self.users, self.options.user_width, self.options.hidden)

    def inputs(self, world: World, cases: Cases) -> tuple[Array, ...]:
        graph = early_graph(world, cases, ADOPTERS)
        present, case, parent, depth = graph.present, case_of(graph.user), graph.parent.copy(), depths(graph.parent)
        for v in np.flatnonzero((depth > MAX_DEPTH).any(0)):
            deep = depth[:, v] > MAX_DEPTH
            parent[deep, v] = parent[deep, parent[deep, v]]
        depth = np.minimum(depth, MAX_DEPTH)[present]
        order, level_sizes = np.argsort(depth, kind="stable"), np.bincount(depth)
        in_level = np.zeros_like(parent)
        in_level[present] = np.argsort(order) - (np.cumsum(level_sizes) - level_sizes)[depth]
        row, above, time_bin, owner = (
            values[present][order] for values in (self.rows(graph.user), in_level[case, parent], graph.time_bin, case)
        )
        return row, above, level_sizes, time_bin, owner, present.sum(1)
