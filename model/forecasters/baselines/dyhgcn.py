"""DyHGCN (Yuan, Li, Zhou, Lu, Zhang and Hu, ECML-PKDD 2020), in its variant H: a Transformer over dated user vectors.

A GCN turns each of 8 snapshots of follow and diffusion edges into user vectors, and each adopter is read in the latest
snapshot from before they came. Departures, beyond those of `next_adopter`: a snapshot is picked per step, not per
block of 5; a user keeps their 10 strongest edges, averaged with their own vector as heavy as all of these; follow edges
that were derived from shares are left out; the rate is constant, at the peak of the published warm-up.
"""

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array, vstack
from torch import Tensor, nn

from cassim.model.data.cascades import Cases, Examples
from cassim.model.data.ragged import Array, row_of
from cassim.model.data.world import World
from cassim.model.forecasters.baselines.global_graph import edges_by
from cassim.model.forecasters.baselines.next_adopter import AdopterNetwork, NextAdopter
from cassim.model.forecasters.baselines.vocabulary import UserTable, usable_messages
from cassim.model.nn.aggregate import sum_rows

SNAPSHOTS, NEIGHBOURS, HEADS, POSITION = 8, 10, 8, 8  # the last is the least width of a step's position


def mean_over_neighbours(first: Array, second: Array, rows: int) -> csr_array:
    """The GCN's matrix for these edges, which may repeat. Edges to row 0 are dropped."""
    known = (first > 0) & (second > 0)
    counts = csr_array((np.ones(known.sum(), np.float32), (first[known], second[known])), shape=(rows, rows))
    counts = (counts + counts.T).tocsr()
    row = row_of(counts.indptr)
    order = np.lexsort((np.diff(counts.indptr)[counts.indices], -counts.data, row))
    kept = order[np.arange(len(row)) - counts.indptr[row] < NEIGHBOURS]
    weight = 1 / np.bincount(row[kept])[row[kept]]
    return (csr_array((weight, (row[kept], counts.indices[kept])), shape=counts.shape) + eye_array(rows)) / 2


class DynamicGraphTransformer(AdopterNetwork):
    def __init__(self, adoptions: Array, vector: int, length: int) -> None:
        width = -(-(vector + POSITION) // HEADS) * HEADS  # rounded up to whole heads
        super().__init__(adoptions, width)
        self.users = UserTable(len(adoptions), vector, spread=0.3)
        self.first, self.second = nn.Linear(vector, 2 * vector), nn.Linear(2 * vector, vector)
        self.positions = nn.Parameter(0.1 * torch.randn(length, width - vector))
        self.transformer = nn.TransformerEncoderLayer(width, HEADS, width, dropout=0.0, batch_first=True)
        self.dropout = nn.Dropout(0.1)

    def forward(self, row: Tensor, present: Tensor, node: Tensor, *layers: Tensor) -> Tensor:
        """`layers` holds the GCN's two sparse matrices, cut to what the batch needs; `node` is a row of the second."""
        hidden = self.second(self.first(sum_rows(self.users.weight, *layers[:3])).relu())
        vectors = nn.functional.embedding(node, sum_rows(hidden, *layers[3:]))
        steps = torch.cat([vectors, self.positions[: row.shape[1]].expand(len(row), -1, -1)], 2)
        causal = nn.Transformer.generate_square_subsequent_mask(row.shape[1], row.device)
        return self.dropout(self.transformer(self.dropout(steps), causal, is_causal=True))


class DyHGCN(NextAdopter):
    length = 100

    def prepare(self, world: World, train: Examples, validation: Examples | None) -> None:
        history = world.history
        row, message = self.rows(history.cascades.user), history.message
        step = np.flatnonzero((message[1:] == message[:-1]) & usable_messages(world, validation)[message[1:]]) + 1
        time = history.cascades.posted_at[message[step]] + history.cascades.delay[step]
        shares = np.arange(1, SNAPSHOTS) / (SNAPSHOTS - 1)
        quantiles = np.quantile(time, shares, method="lower") if len(time) else time
        dates, matrices = np.union1d(history.timeline_time[:1] - 1, quantiles), []
        for date in dates:
            later, earlier = row[step[time <= date]], row[step[time <= date] - 1]
            if not world.task.derived_graph:
                follower, followee = edges_by(world.graphs[0], date)
                later, earlier = np.append(later, self.rows(follower)), np.append(earlier, self.rows(followee))
            matrices.append(mean_over_neighbours(later, earlier, self.users + 1))
        stacked = vstack(matrices, format="csr", dtype=np.float32)
        self.keep("snapshots", {"dates": dates, "ptr": stacked.indptr, "row": stacked.indices, "weight": stacked.data})

    def build(self) -> nn.Module:
        return DynamicGraphTransformer(self.state["vocabulary/adoptions"], self.options.hidden, self.length)

    def snapshot_at(self, time: Array) -> Array:
        """The latest that ends before `time`; the first holds no share."""
        return np.maximum(np.searchsorted(self.state["snapshots/dates"], time) - 1, 0)

    def inputs(self, world: World, cases: Cases, user: Array, delay: Array) -> tuple[Array, ...]:
        kept, rows = self.part("snapshots"), self.users + 1
        stacked = csr_array((kept["weight"], kept["row"], kept["ptr"]), shape=(len(kept["ptr"]) - 1, rows))
        snapshot = self.snapshot_at(cases.early.posted_at[:, None] + delay)
        needed, node = np.unique(snapshot * rows + self.rows(user), return_inverse=True)
        second = stacked[needed]
        around, column = np.unique((needed // rows * rows)[row_of(second.indptr)] + second.indices, return_inverse=True)
        first = stacked[around]
        return node, first.indptr, first.indices, first.data, second.indptr, column, second.data
