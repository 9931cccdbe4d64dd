"""DeepDiffuse (Islam, Muthiah, Adhikari, Prakash and Ramakrishnan, ICDM 2018): who is next, and when. It uses no graph.

One LSTM reads users and times, a location network says where in the cascade to look, attention reads that window, and
a second LSTM follows these glimpses. Departures, beyond those of `next_adopter`: there is one glimpse per step, through
a soft window, so that the location is learned by its gradient; the next gap's log is regressed with a weight of 0.1.
"""

import numpy as np
import torch
from torch import Tensor, nn

from cassim.model.data.cascades import Cases
from cassim.model.data.ragged import Array
from cassim.model.data.world import World
from cassim.model.forecasters.baselines.neural import softmax_over
from cassim.model.forecasters.baselines.next_adopter import AdopterNetwork, NextAdopter
from cassim.model.forecasters.baselines.vocabulary import UserTable
from cassim.model.nn.blocks import mlp

WINDOW = 0.25  # the window's standard deviation, as a share of the steps so far


class Glimpses(AdopterNetwork):
    def __init__(self, adoptions: Array, width: int) -> None:
        super().__init__(adoptions, width)
        self.users = UserTable(len(adoptions), width)
        self.encoder, self.follower = (nn.LSTM(width + 1, width, batch_first=True) for _ in range(2))
        self.score = mlp(width, max(width // 8, 2), 1)
        self.location, self.next_gap = nn.Linear(width, 1), nn.Linear(width, 1)
        nn.init.constant_(self.location.bias, 2.0)  # at first, look at the latest adopters
        self.dropout = nn.Dropout(0.7)

    def attention(self, encoded: Tensor, location: Tensor) -> Tensor:
        """[case, t, j]: the weight of step j in the glimpse at step t."""
        step = torch.arange(1, encoded.shape[1] + 1, device=encoded.device)
        distance = (step / step[:, None] - location) / WINDOW
        return softmax_over(self.score(encoded).transpose(1, 2) - distance**2 / 2, (step <= step[:, None]).float())

    def forward(self, row: Tensor, present: Tensor, gap: Tensor) -> Tensor:
        encoded = self.encoder(torch.cat([self.users(row), gap[..., None]], 2))[0]
        location = self.location(encoded).sigmoid()
        glimpse = self.attention(encoded, location) @ encoded
        return self.dropout(self.follower(torch.cat([glimpse, location], 2))[0] + glimpse)

    def side_loss(self, states: Tensor, *inputs: Tensor) -> Tensor:
        _, present, gap = inputs
        errors = (self.next_gap(states)[:, :-1, 0] - gap[:, 1:]).square() * present[:, 1:]
        return 0.1 * errors.sum() / present[:, 1:].sum().clamp(min=1)


class DeepDiffuse(NextAdopter):
    length = 100

    def build(self) -> nn.Module:
        return Glimpses(self.state["vocabulary/adoptions"], self.options.hidden)

    def inputs(self, world: World, cases: Cases, user: Array, delay: Array) -> tuple[Array, ...]:
        gap = np.maximum(np.diff(delay, prepend=delay[:, :1]), 0)
        return (np.log1p(100 * gap / world.task.observe) / 4,)
