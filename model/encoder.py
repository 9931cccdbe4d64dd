"""Texts to vectors with a Hugging Face encoder: the mean of its last layer over a text's tokens."""

import os

# Both are read on import. The second stops transformers from asking the hub to convert old checkpoints.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError

from cassim.model.errors import CassimError
from cassim.model.network.blocks import pick_device
from cassim.model.progress import log

MAX_TOKENS = 128
MAX_CHARACTERS = 64 * MAX_TOKENS  # spares the tokenizer the rest of a very long text
BATCH_TOKENS = {"cpu": 1_024, "cuda": 65_536}
LENGTH_STEP = {"cpu": 1, "cuda": 8}  # a GPU gains more from full batches than it loses to padding
LOAD_ERRORS = (OSError, ValueError, ImportError, RuntimeError, SafetensorError, UnpicklingError)


class Encoder:
    """A loaded encoder. `bfloat16` defaults to whether the device has instructions for it."""

    def __init__(self, name: str, device: str = "auto", bfloat16: bool | None = None) -> None:
        self.device = pick_device(device)
        self.tokenizer, self.model = load(name)
        self.bfloat16 = False
        if has_bfloat16(self.device) if bfloat16 is None else bfloat16:
            self.use_bfloat16()
        self.model.to(self.device)

    def use_bfloat16(self) -> None:
        """For the matrix products only: keeping the residual stream in float32 halves the error."""
        self.bfloat16 = True
        for module in self.model.modules():
            if isinstance(module, torch.nn.Linear):
                module.bfloat16()

    @torch.inference_mode()
    def encode(self, texts: Sequence[str], advance: Callable[[int], None] = lambda count: None) -> np.ndarray:
        """One float32 row per text, in order; `advance` hears how many texts each batch finished."""
        tokens = self.tokenizer(
            [text[:MAX_CHARACTERS] for text in texts],
            truncation=True,
            max_length=min(MAX_TOKENS, self.tokenizer.model_max_length),
            return_attention_mask=False,
        )["input_ids"]
        lengths = np.array([len(ids) for ids in tokens])
        order, means = [], []
        for rows, length in batches(lengths, BATCH_TOKENS[self.device.type], LENGTH_STEP[self.device.type]):
            mask = np.arange(length) < lengths[rows, None]
            ids = np.full(mask.shape, self.tokenizer.pad_token_id or 0)
            ids[mask] = np.concatenate([tokens[row] for row in rows])
            means.append(self.pool(torch.from_numpy(ids).to(self.device), torch.from_numpy(mask).to(self.device)))
            order.append(rows)
            advance(len(rows))
        return torch.cat(means).cpu().numpy()[np.argsort(np.concatenate(order))]

    def pool(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            states = self.model(input_ids=ids, attention_mask=mask.long()).last_hidden_state  # [texts, tokens, width]
        return (states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


def batches(lengths: np.ndarray, budget: int, step: int) -> Iterator[tuple[np.ndarray, int]]:
    """Rows and their padded length, shortest first, at most `budget` tokens at a time.

    A text's padding follows from its own length alone, so its neighbours do not change how it is rounded.
    """
    padded = -(-np.maximum(lengths, 1) // step) * step
    for length in np.unique(padded).tolist():
        rows = np.flatnonzero(padded == length)
        size = max(1, budget // length)
        for start in range(0, len(rows), size):
            yield rows[start : start + size], length


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def load(name: str) -> tuple[Any, torch.nn.Module]:
    """The tokenizer and model, from this machine if they are here, else from the hub."""
    transformers.logging.set_verbosity_error()  # else it lists the unused language-model head on every load
    folder = Path(name).expanduser()
    try:
        if folder.is_dir():
            return read(str(folder), download=False)
        with suppress(*LOAD_ERRORS):
            return read(name, download=False)
        log.info("Downloading the encoder %s; this happens once.", name)
        return read(name, download=True)
    except LOAD_ERRORS as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise CassimError(
            f"The encoder {name!r} could not be loaded ({cause}); check the name and the network, or point "
            "--encoder at a local folder that holds its config.json, tokenizer and weights."
        ) from error


def read(name: str, download: bool) -> tuple[Any, torch.nn.Module]:
    (transformers.logging.enable_progress_bar if download else transformers.logging.disable_progress_bar)()
    options = {"local_files_only": not download, "trust_remote_code": False}
    model, report = transformers.AutoModel.from_pretrained(
        name, dtype=torch.float32, weights_only=True, output_loading_info=True, **options
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    # transformers fills in absent weights at random, and an absent vocabulary with an empty one.
    if any("pooler" not in key for key in report["missing_keys"]):
        raise ValueError("some of its weights are missing")
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise ValueError("its tokenizer is missing")
    return tokenizer, (model.get_encoder() if model.config.is_encoder_decoder else model).eval()
