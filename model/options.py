"""What a forecaster can be told. The pipeline's settings fill these in and explain them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    seed: int = 0
    budget: int = 256
    layers: int = 3
    hidden: int = 32
    epochs: int = 40
    patience: int = 4
    batch_size: int = 32
    learning_rate: float = 0.003
    l2: float = 1e-5
    size_weight: float = 1.0
    size_loss: str = "log"
    device: str = "auto"
    without: tuple[str, ...] = ()  # parts to leave out, for ablations
