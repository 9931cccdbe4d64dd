"""Small pieces that several networks share."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from cassim.model.errors import CassimError


def mlp(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


class TopicGate(nn.Module):
    """MLP([p, x]): how a message's topic scales each dimension of a user's role. It starts near 1.

    Shapes: preference [nodes, preference_width], text [cases, text_width], case [nodes]; returns [nodes, width].
    """

    def __init__(self, preference_width: int, text_width: int, width: int) -> None:
        super().__init__()
        self.from_preference = nn.Linear(preference_width, width, bias=False)
        self.from_text = nn.Parameter(0.5 * torch.randn(text_width, width))  # texts are unit vectors
        self.bias = nn.Parameter(torch.zeros(width))
        self.out = nn.Linear(width, width)
        nn.init.ones_(self.out.bias)

    def forward(self, preference: Tensor, text: Tensor, case: Tensor) -> Tensor:
        hidden = self.from_preference(preference) + (text @ self.from_text + self.bias).index_select(0, case)
        return self.out(hidden.relu_())


def sum_by_case(values: Tensor, case: Tensor, cases: int) -> Tensor:
    return values.new_zeros(cases).index_add(0, case, values)


def pick_device(name: str) -> torch.device:
    available = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    if name != "auto" and name not in available:
        raise CassimError(f"The device {name!r} is not available; choose from auto, {', '.join(available)}.")
    return torch.device(available[-1] if name == "auto" else name)
