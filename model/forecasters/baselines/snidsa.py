"""SNIDSA (Wang, Chen and Li, CIKM 2018): a recurrent network gated by attention over each adopter's neighbours.

Departures, beyond those of `next_adopter`: a user's neighbours are their latest 8 followers and 8 followees; the rate
is 4e-3, because at the published 1e-3 early stopping ends training on a plateau.
"""

import numpy as np
import torch
from torch import Tensor, nn

from cassim.model.data.cascades import Cases, Examples
from cassim.model.data.ragged import Array
from cassim.model.data.world import World
from cassim.model.forecasters.baselines.base import require_edges
from cassim.model.forecasters.baselines.local_graph import neighbours
from cassim.model.forecasters.baselines.neural import softmax_over
from cassim.model.forecasters.baselines.next_adopter import AdopterNetwork, NextAdopter
from cassim.model.forecasters.baselines.vocabulary import UserTable
from cassim.model.options import UserVectorOptions

NEIGHBOURS = 8


class StructureAttention(AdopterNetwork):
    def __init__(self, adoptions: Array, vector: int, width: int) -> None:
        super().__init__(adoptions, width)
        self.users = UserTable(len(adoptions), vector, spread=0.03)
        self.project = nn.Linear(vector, width, bias=False)
        self.own_score, self.neighbour_score = nn.Linear(width, 1), nn.Linear(width, 1, bias=False)
        self.gates = nn.Linear(vector + width, 2 * width)
        nn.init.constant_(self.gates.bias, 2.5)  # so that the output starts as a long memory, not as the last user
        self.mix = nn.Linear(2 * width, 2 * width)
        self.dropout = nn.Dropout(0.2)

    def context(self, own: Tensor, neighbour: Tensor) -> Tensor:
        """The projection is linear, so it is applied after the mean over neighbours."""
        vectors = self.users(neighbour)
        score = self.own_score(own) + vectors @ (self.neighbour_score.weight @ self.project.weight)[0]
        attention = softmax_over(nn.functional.leaky_relu(score, 0.2), (neighbour > 0).float())
        return nn.functional.elu(self.project((attention[..., None] * vectors).sum(2)))

    def forward(self, row: Tensor, present: Tensor, neighbour: Tensor) -> Tensor:
        vectors = self.users(row)
        own = self.project(vectors)
        context = self.context(own, neighbour)
        forget, reset = self.gates(torch.cat([vectors, context], 2)).sigmoid().chunk(2, 2)
        candidate, shortcut = self.mix(torch.cat([own, context], 2)).chunk(2, 2)
        cells = [torch.zeros_like(own[:, 0])]
        for kept, added in zip(forget.unbind(1), ((1 - forget) * candidate).unbind(1), strict=True):
            cells.append(torch.addcmul(added, kept, cells[-1]))
        return self.dropout(reset * torch.stack(cells[1:], 1).tanh() + (1 - reset) * shortcut)


class SNIDSA(NextAdopter):
    options: UserVectorOptions
    length = 50

    def prepare(self, world: World, train: Examples, validation: Examples | None) -> None:
        require_edges(world, "SNIDSA")

    def build(self) -> nn.Module:
        return StructureAttention(self.state["vocabulary/adoptions"], self.options.user_width, self.options.hidden)

    def inputs(self, world: World, cases: Cases, user: Array, delay: Array) -> tuple[Array, ...]:
        around = [neighbours(world, cases, user, side, NEIGHBOURS) for side in ("followers", "followees")]
        return (self.rows(np.concatenate(around, 2)),)
