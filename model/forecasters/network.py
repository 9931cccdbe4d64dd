"""How a forecaster with one network trains, refits, stores and loads it."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from torch import Tensor, nn

from cassim.model.forecasters.base import Forecaster
from cassim.model.nn.blocks import pick_device
from cassim.model.nn.training import load_weights, train, weights_of
from cassim.model.options import StoppingOptions


class NetworkForecaster(Forecaster):
    options: StoppingOptions
    checkpoint_name: ClassVar[str] = "network"

    @abstractmethod
    def build(self) -> nn.Module: ...

    @cached_property
    def network(self) -> Any:
        network = self.build()
        load_weights(network, self.part("network"))
        return network.to(pick_device(self.options.device))

    def fit_network(self, network: nn.Module, loss: Callable[[Any], Tensor], batches: list, held_out: list) -> None:
        """With nothing held out this is the refit, from the kept weights, for half as many epochs as they took."""
        options, checkpoints, name = self.options, self.checkpoints, self.checkpoint_name
        network.to(pick_device(options.device))
        if held_out:
            curve = train(network, loss, batches, held_out, options, checkpoints, name, options.patience)
            self.state["curves/network"] = curve
        else:
            load_weights(network, self.part("network"))
            _, held_out_loss = self.state["curves/network"].T
            epochs = 1 + int(held_out_loss.argmin()) // 2
            train(network, loss, batches, [], replace(options, epochs=epochs), checkpoints, name)
        self.keep("network", weights_of(network))
        self.network = network
