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
from cassim.model.progress import Progress, log
from cassim.model.ragged import Array
from cassim.model.remote import fetched

Item = TypeVar("Item")
Curve = list[list[float]]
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
        owner.state[f"curves/{name}"] = train(network, loss, batches, held_out, options, checkpoint, stop_early=True)
    else:
        load_weights(network, owner.part(name))
        epochs = 1 + int(owner.state[f"curves/{name}"][:, 1].argmin()) // 2
        train(network, loss, batches, [], replace(options, epochs=epochs), checkpoint, stop_early=False)
    owner.keep(name, weights_of(network))


def train(
    network: nn.Module,
    loss: Callable[[Item], Tensor],
    batches: Sequence[Item],
    held_out: Sequence[Item],
    options: Options,
    checkpoint: Path | None,
    stop_early: bool,
) -> Array:
    """Stop early and keep the best epoch, or else run all epochs while the rate falls to zero.

    Returns each epoch's training loss and, if anything is held out, the loss on that.
    """
    optimizer = torch.optim.Adam(network.parameters(), options.learning_rate, weight_decay=options.l2, fused=True)
    curve: Curve = []
    best = copy_weights(network)
    if checkpoint and checkpoint.exists():
        best, curve = resume(fetched(checkpoint), network, optimizer)
        log.info("Resuming training after epoch %d.", len(curve))
    steps = steps_per_epoch(len(batches))
    progress = Progress("Training, steps", options.epochs * steps)
    progress.advance(len(curve) * steps)

    def epochs_since_best() -> int:
        return len(curve) - 1 - int(np.argmin([epoch[1] for epoch in curve])) if stop_early and curve else 0

    while len(curve) < options.epochs and epochs_since_best() < options.patience:
        random = np.random.default_rng([options.seed, len(curve)])
        torch.manual_seed(random.integers(2**31))
        network.train()
        losses = []
        for step, index in enumerate(random.permutation(steps) % len(batches)):
            if not stop_early:
                done = (len(curve) + step / steps) / options.epochs
                optimizer.param_groups[0]["lr"] = options.learning_rate * (1 - done)
            optimizer.zero_grad()
            value = loss(batches[index])
            value.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
            optimizer.step()
            losses.append(value.detach())
            progress.advance(note="at most" if stop_early else "")
        network.eval()
        with torch.no_grad():
            curve.append([torch.stack(each).mean().item() for each in (losses, [*map(loss, held_out)]) if each])
        if not np.isfinite(curve[-1]).all():
            raise CassimError("Training diverged: lower --learning-rate.")
        if epochs_since_best() == 0:
            best = copy_weights(network)
        if checkpoint:
            save_checkpoint(checkpoint, network, optimizer, best, curve)
    network.load_state_dict(best)
    network.eval()
    return np.array(curve)


def steps_per_epoch(batches: int) -> int:
    return batches * math.ceil(MIN_STEPS_PER_EPOCH / batches)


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
