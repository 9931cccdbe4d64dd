"""The two parts of the joint loss (section 5.5). The optimiser applies the third, L2."""

import math

import torch
from torch import Tensor


def adopter_loss(probability: Tensor, adopted: Tensor, is_candidate: Tensor, base_rate: float) -> Tensor:
    """Cross-entropy over the candidates, in units where guessing the base rate scores 1 on any data set."""
    probability = probability.clamp(1e-7, 1 - 1e-6)
    entropy = -(adopted * probability.log() + (1 - adopted) * torch.log1p(-probability))
    guess = -(base_rate * math.log(base_rate) + (1 - base_rate) * math.log1p(-base_rate))
    return (entropy * is_candidate).sum() / is_candidate.sum().clamp(min=1) / guess


def size_loss(size: Tensor, truth: Tensor, kind: str) -> Tensor:
    """The paper's squared `relative` error, or the squared error of `log` size."""
    return ((size / truth - 1) if kind == "relative" else torch.log2(size / truth)).square().mean()
