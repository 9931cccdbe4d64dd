"""The training loop that every network uses: Adam, early stopping, and a checkpoint after each epoch."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from cassim.model.errors import CassimError
from cassim.model.files import replacing
from cassim.model.forecaster import Forecaster
from cassim.model.options import Options
from cassim.model.progress import Progress
from cassim.model.ragged import Array

Item = TypeVar("Item")
Curve = list[dict[str, float]]  # per epoch: the training loss, and the validation loss where there is one
MIN_STEPS_PER_EPOCH = 24  # so that patience means about the same on little data as on much


def train_or_refit(
    owner: Forecaster,
    name: str,
    network: nn.Module,
    loss: Callable[[Item], Tensor],
    batches: Sequence[Item],
    held_out: Sequence[Item],
) -> None:
    """Train, and keep the weights and the curve in the owner's state under `name`.

    With nothing held out this is the refit: it goes on from the kept weights, for half as many epochs as they took.
    """
    options, checkpoint = owner.options, owner.checkpoint(name)
    if held_out:
        curve = train(
            network, loss, batches, lambda: sum(map(float, map(loss, held_out))) / len(held_out), options, checkpoint
        )
        owner.state[f"curves/{name}"] = np.array([[epoch["train"], epoch["validation"]] for epoch in curve])
    else:
        load_weights(network, owner.part(name))
        epochs = 1 + int(owner.state[f"curves/{name}"][:, 1].argmin()) // 2
        train(network, loss, batches, None, replace(options, epochs=epochs), checkpoint)
    owner.keep(name, weights_of(network))


def train(
    network: nn.Module,
    loss: Callable[[Item], Tensor],
    batches: Sequence[Item],
    validate: Callable[[], float] | None,
    options: Options,
    checkpoint: Path | None,
) -> Curve:
    """Leave the network at its best epoch by `validate`. Without one, run all epochs while the rate falls to zero."""
    optimizer = torch.optim.Adam(network.parameters(), options.learning_rate, weight_decay=options.l2, fused=True)
    best, curve = copy_weights(network), []
    if checkpoint and checkpoint.exists():
        best, curve = resume(checkpoint, network, optimizer)
    repeats = math.ceil(MIN_STEPS_PER_EPOCH / len(batches))
    steps = repeats * len(batches)
    progress = Progress("Training, steps", options.epochs * steps)
    progress.advance(len(curve) * steps)
    while len(curve) < options.epochs and len(curve) - best_epoch(curve) < options.patience:
        random = np.random.default_rng([options.seed, len(curve)])
        torch.manual_seed(random.integers(2**31))
        network.train()
        losses = []
        for step, index in enumerate(np.concatenate([random.permutation(len(batches)) for _ in range(repeats)])):
            if validate is None:
                optimizer.param_groups[0]["lr"] = options.learning_rate * (
                    1 - (len(curve) + step / steps) / options.epochs
                )
            optimizer.zero_grad()
            value = loss(batches[index])
            value.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
            optimizer.step()
            losses.append(value.detach())
            progress.advance(note="at most" if validate else "")
        network.eval()
        with torch.no_grad():
            curve.append(
                {"train": torch.stack(losses).mean().item()} | ({"validation": validate()} if validate else {})
            )
        if not all(map(math.isfinite, curve[-1].values())):
            raise CassimError("Training diverged: lower --learning-rate.")
        if best_epoch(curve) == len(curve):
            best = copy_weights(network)
        if checkpoint:
            save_checkpoint(checkpoint, network, optimizer, best, curve)
    network.load_state_dict(best)
    network.eval()
    return curve


def best_epoch(curve: Curve) -> int:
    """Counted from 1. Without validation, the last."""
    if not curve or "validation" not in curve[0]:
        return len(curve)
    return 1 + int(np.argmin([epoch["validation"] for epoch in curve]))


def copy_weights(network: nn.Module) -> dict[str, Tensor]:
    return {name: value.detach().clone() for name, value in network.state_dict().items()}


def weights_of(network: nn.Module) -> dict[str, Array]:
    return {name: value.cpu().numpy() for name, value in copy_weights(network).items()}


def load_weights(network: nn.Module, weights: dict[str, Array]) -> None:
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    network.eval()


def save_checkpoint(
    path: Path, network: nn.Module, optimizer: torch.optim.Optimizer, best: dict[str, Tensor], curve: Curve
) -> None:
    tensors = {f"now/{name}": value for name, value in copy_weights(network).items()}
    tensors |= {f"best/{name}": value for name, value in best.items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in moments.items()}
    with replacing(path) as partial:
        partial.write_bytes(
            save({name: value.contiguous() for name, value in tensors.items()}, {"curve": json.dumps(curve)})
        )


def resume(path: Path, network: nn.Module, optimizer: torch.optim.Optimizer) -> tuple[dict[str, Tensor], Curve]:
    groups: dict[str, dict[str, Tensor]] = {}
    for key, value in load_file(path).items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = value
    network.load_state_dict(groups.pop("now"))
    best = groups.pop("best")
    optimizer.load_state_dict(
        optimizer.state_dict() | {"state": {int(index): state for index, state in groups.items()}}
    )
    with safe_open(path, "pt") as file:
        return best, json.loads(file.metadata()["curve"])
