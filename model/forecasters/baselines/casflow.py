"""CasFlow (Xu, Zhou, Zhang, Liu and Trajcevski, TKDE 2021): wavelets, a hierarchical VAE and normalising flows.

Each of the first 100 adopters is described by heat wavelets on the cascade (GraphWave) and by their place in the
whole graph. Departures, beyond those of `size_model`: the wavelets see only those adopters; the whole graph is the
social one, in the snapshots of `global_graph`; inputs are standardised once instead of per batch; forecasts use the
latent means; missing parents are imputed as `early_graph` says.
"""

import numpy as np
import torch
from torch import Tensor, nn

from cassim.model.data.cascades import Cases, Examples
from cassim.model.data.ragged import Array
from cassim.model.data.world import World
from cassim.model.forecasters.baselines.base import latest
from cassim.model.forecasters.baselines.global_graph import embed_graphs, graph_vectors
from cassim.model.forecasters.baselines.local_graph import case_of, early_graph
from cassim.model.forecasters.baselines.neural import BiGRU, last_step
from cassim.model.forecasters.baselines.size_model import SizeModel, SizeNetwork
from cassim.model.forecasters.regressors import fit_scaler, standardise
from cassim.model.nn.blocks import mlp

ADOPTERS, WAVELET, VECTOR, FLOWS = 100, 40, 40, 9  # the middle two are the widths of a node's two descriptions
POINTS = np.linspace(0, 100, WAVELET // 4, dtype=np.float32)  # at which characteristic functions are read


def wavelets(weights: Array) -> Array:
    """For each node, the characteristic function of the heat that it spreads, at two scales. [nodes, WAVELET]"""
    scale = np.maximum(weights.sum(1), 1e-9) ** -0.5
    values, basis = np.linalg.eigh(np.eye(len(weights)) - weights * scale[:, None] * scale)
    columns = []
    for time in -np.log([0.95, 0.85]) * np.sqrt(len(weights) / 2):
        angles = ((basis * np.exp(-time * values)) @ basis.T).astype(np.float32) * POINTS[:, None, None]
        columns += [np.cos(angles).mean(2), np.sin(angles).mean(2)]
    return np.concatenate(columns).T


class PlanarFlow(nn.Module):
    """z + u tanh(w . z + b), with u kept where the map is invertible. Also returns the log-determinant."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.u, self.w = (nn.Parameter(torch.randn(width) / width**0.5) for _ in range(2))
        self.b = nn.Parameter(torch.zeros(()))

    def forward(self, z: Tensor) -> tuple[Tensor, Tensor]:
        slope = nn.functional.softplus(self.u @ self.w) - 1
        u = self.u + (slope - self.u @ self.w) * self.w / (self.w @ self.w + 1e-9)
        bend = (z @ self.w + self.b).tanh()
        return z + bend[:, None] * u, (1 + (1 - bend**2) * slope + 1e-7).log()


class Latent(nn.Linear):
    """A Gaussian code, sampled in training, and its divergence from the standard normal."""

    def code(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self(inputs).chunk(2, -1)
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).mean(-1) / 2
        return (mean + torch.randn_like(mean) * (log_variance / 2).exp() if self.training else mean), divergence


class FlowReader(SizeNetwork):
    def __init__(self, width: int) -> None:
        latent, inputs = width // 2, WAVELET + VECTOR
        super().__init__(2 * width + latent, width, latent)
        self.lower, self.upper = BiGRU(inputs, 2 * width), BiGRU(4 * width, width)
        self.node_latent, self.node_decoder = Latent(inputs, 2 * latent), mlp(latent, latent, inputs)
        self.encoder, self.cascade_latent = nn.GRU(latent, width, batch_first=True), Latent(width, 2 * latent)
        self.decoder, self.decoded = nn.GRU(latent, latent, batch_first=True), nn.Linear(latent, latent)
        self.flows = nn.ModuleList(PlanarFlow(latent) for _ in range(FLOWS))

    def forward(self, nodes: Tensor, present: Tensor) -> tuple[Tensor, Tensor | float]:
        onward, back = self.upper(self.lower(nodes, present), present).chunk(2, 2)
        node_code, node_divergence = self.node_latent.code(nodes)
        code, penalty = self.cascade_latent.code(last_step(self.encoder(node_code)[0], present))
        for flow in self.flows:
            code, log_determinant = flow(code)
            penalty = penalty - 0.1 * log_determinant / FLOWS
        summary = torch.cat([last_step(onward, present), back[:, 0], code], 1)
        if not self.training:
            return summary, 0.0
        decoded = self.decoded(self.decoder(code[:, None].expand(-1, nodes.shape[1], -1))[0])
        errors = (self.node_decoder(node_code) - nodes).square().mean(2) + (decoded - node_code).square().mean(2)
        return summary, penalty.mean() + ((errors + node_divergence) * present).sum() / present.sum()


class CasFlow(SizeModel):
    def prepare(self, world: World, train: Examples, validation: Examples | None) -> None:
        self.keep("graph", embed_graphs(world, train.cases, self.part("graph"), VECTOR, self.options.seed))
        if validation:
            nodes, present = self.describe(world, latest(train, 256).cases)
            self.keep("scaler", fit_scaler(nodes[present]))

    def build(self) -> nn.Module:
        return FlowReader(self.options.hidden)

    def describe(self, world: World, cases: Cases) -> tuple[Array, Array]:
        graph = early_graph(world, cases, ADOPTERS)
        earliness = 1 - graph.progress
        weights = graph.tree * np.maximum(earliness, 0.01)[:, :, None]
        local = np.zeros((*graph.user.shape, WAVELET), np.float32)
        for case, count in enumerate(graph.present.sum(1)):
            local[case, :count] = wavelets((weights[case] + weights[case].T)[:count, :count].astype(np.float64))
        local[:, :, 0] = earliness  # in place of a constant
        vectors = graph_vectors(self.part("graph"), world, cases, case_of(graph.user), graph.user)
        return np.concatenate([local, vectors], 2), graph.present

    def inputs(self, world: World, cases: Cases) -> tuple[Array, ...]:
        nodes, present = self.describe(world, cases)
        return standardise(self.part("scaler"), nodes), present
