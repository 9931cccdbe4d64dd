"""Topo-LSTM (Wang, Zheng, Liu and Chang, ICDM 2017): an LSTM along the cascade's diffusion topology.

An adopter's cell takes the summed states of the earlier adopters whom they follow and of the one just before. This is
the released model, which has one forget gate where the paper has two. `next_adopter` lists the departures.
"""

import numpy as np
import torch
from torch import Tensor, nn

from cassim.model.data.cascades import Cases
from cassim.model.data.ragged import Array
from cassim.model.data.world import World
from cassim.model.forecasters.baselines.local_graph import follows_among
from cassim.model.forecasters.baselines.next_adopter import AdopterNetwork, NextAdopter
from cassim.model.forecasters.baselines.vocabulary import UserTable


class TopologicalLSTM(AdopterNetwork):
    def __init__(self, adoptions: Array, width: int) -> None:
        super().__init__(adoptions, width)
        self.users = UserTable(len(adoptions), width)
        self.from_user = nn.Linear(width, 4 * width)
        self.from_hidden = nn.Linear(width, 4 * width, bias=False)

    def forward(self, row: Tensor, present: Tensor, precedes: Tensor) -> Tensor:
        """precedes[case, v, u] is whether u is a predecessor of v."""
        width = self.from_user.in_features
        states = [present.new_zeros(len(row), 2 * width)]  # hidden and cell side by side, after a blank
        precedes = nn.functional.pad(precedes, (1, 0))
        for step, gates in enumerate(self.from_user(self.users(row)).unbind(1)):
            hidden, cell = (precedes[:, step, None, : step + 1] @ torch.stack(states, 1))[:, 0].chunk(2, 1)
            enter, forget, leave, candidate = (gates + self.from_hidden(hidden)).chunk(4, 1)
            cell = forget.sigmoid() * cell + enter.sigmoid() * candidate.tanh()
            states.append(torch.cat([leave.sigmoid() * cell.tanh(), cell], 1))
        return torch.stack(states[1:], 1)[..., :width].cumsum(1) / present.cumsum(1)[..., None]


class TopoLSTM(NextAdopter):
    length = 30

    def build(self) -> nn.Module:
        return TopologicalLSTM(self.state["vocabulary/adoptions"], self.options.hidden)

    def inputs(self, world: World, cases: Cases, user: Array, delay: Array) -> tuple[Array, ...]:
        follows = follows_among(world, cases, user)
        return (np.tril(follows, -1) | np.eye(follows.shape[1], k=-1, dtype=bool),)
