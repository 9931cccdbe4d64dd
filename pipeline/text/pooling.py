"""From token states to a text's vector: sentence-transformers' pooling modes, and the layers that follow them."""

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from cassim.pipeline.text.recipe import Recipe, find_file, read_json


def pool(states: Tensor, mask: Tensor, mode: str) -> Tensor:
    """`states` is [texts, tokens, width], and `mask` is true for the tokens that count."""
    places = mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)
    texts = torch.arange(len(states), device=mask.device)
    if mode == "cls":
        return states[texts, mask.int().argmax(1)]
    if mode == "lasttoken":
        return states[texts, places.argmax(1)]
    if mode == "max":
        return states.masked_fill(~mask[..., None], -torch.inf).amax(1)
    weights = places if mode == "weightedmean" else mask
    total = weights.sum(1, keepdim=True).clamp(min=1)
    return (states * weights[..., None]).sum(1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


class Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors, dim=-1)


class Dense(nn.Module):
    """The attributes are named as in the file of weights."""

    def __init__(self, encoder: str, subfolder: str) -> None:
        super().__init__()
        config = read_json(encoder, subfolder, "config.json")
        weights = find_file(encoder, subfolder, "model.safetensors")
        weights = weights or find_file(encoder, subfolder, "pytorch_model.bin")
        if not config or not weights:
            raise ValueError(f"its layer {subfolder} is missing")
        if config.get("module_input_name", "sentence_embedding") != "sentence_embedding":
            raise ValueError(f"its layer {subfolder} does not read the pooled vector")
        activation = config.get("activation_function", "torch.nn.Tanh")
        if not activation.startswith("torch.nn.") or not hasattr(nn, activation.rpartition(".")[2]):
            raise ValueError(f"its activation {activation} is custom code")

        inputs, outputs = config["in_features"], config["out_features"]
        self.linear = nn.Linear(inputs, outputs, config.get("bias", True))
        self.activation_function = getattr(nn, activation.rpartition(".")[2])()
        self.residual: nn.Module | None = None
        if config.get("use_residual"):
            self.residual = nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs, bias=False)
        is_pickle = weights.suffix == ".bin"
        self.load_state_dict(torch.load(weights, "cpu", weights_only=True) if is_pickle else load_file(weights))

    def forward(self, vectors: Tensor) -> Tensor:
        result = self.activation_function(self.linear(vectors))
        return result if self.residual is None else result + self.residual(vectors)


def load_layers(encoder: str, recipe: Recipe) -> nn.Module:
    layers = (Dense(encoder, subfolder) if kind == "Dense" else Normalize() for kind, subfolder in recipe.layers)
    return nn.Sequential(*layers).eval()
