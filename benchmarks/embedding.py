"""Embedding simulated texts, beside sentence-transformers' `encode` (which must be installed).

With --bare it needs neither polars, sentence-transformers nor a download, and so runs on a bare GPU machine:
an encoder of XLM-RoBERTa's shape with random weights, beside `encode`'s defaults (float32, sorted batches of 32).
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks.measure import measure, show
from cassim.pipeline.text.encoder import Encoder
from cassim.pipeline.text.recipe import PLAIN_TOKENS


def timed(label: str, function: Callable[[], np.ndarray], count: int) -> np.ndarray:
    results = []
    show([measure(label, lambda: results.append(function()), count, "texts")])
    return results[0]


def show_agreement(label: str, vectors: np.ndarray, exact: np.ndarray) -> None:
    raw, centred = (
        torch.cosine_similarity(torch.tensor(vectors - centre), torch.tensor(exact - centre)).min()
        for centre in (0, exact.mean(axis=0))
    )
    print(f"  {label}: lowest cosine {raw:.5f}, centred {centred:.5f}; largest gap {abs(vectors - exact).max():.1e}")


def compare_loaded(encoder: Encoder, baseline: Callable[[list[str]], np.ndarray], texts: list[str]) -> None:
    print(f"{encoder.device}, {'bfloat16' if encoder.bfloat16 else 'float32'}, {len(texts):,} distinct texts")
    for warm_up in (encoder.encode, baseline):
        warm_up(texts[:8])
    exact = timed("distinct texts, model loaded: baseline", lambda: baseline(texts), len(texts))
    ours = timed("distinct texts, model loaded: cassim", lambda: encoder.encode(texts), len(texts))
    show_agreement("against the baseline", ours, exact)
    show_agreement("alone against in a batch", np.concatenate([encoder.encode([t]) for t in texts[:32]]), ours[:32])


def against_sentence_transformers(name: str, count: int, folder: Path) -> None:
    import polars as pl
    from sentence_transformers import SentenceTransformer

    from cassim.pipeline.simulate.simulator import simulate
    from cassim.pipeline.text.embed import embed

    def load_baseline() -> Callable[[list[str]], np.ndarray]:
        model = SentenceTransformer(name)
        model.max_seq_length = PLAIN_TOKENS
        return model.encode

    simulation = simulate(messages=count)
    posts = simulation.posts.select("message_id", "text")
    compare_loaded(Encoder(name), load_baseline(), posts["text"].unique(maintain_order=True).to_list())

    # A dump repeats a text with each retweet; two retweets a post keep the baseline affordable.
    retweets = simulation.shares.select("message_id").sample(2 * count, seed=0)
    dump = pl.concat([posts, retweets.join(posts, on="message_id", maintain_order="left")])

    def embed_dump() -> np.ndarray:
        return embed(dump, encoder=name, cache=folder)["embedding"].to_numpy()

    exact = timed("dump, loading included: baseline", lambda: load_baseline()(dump["text"].to_list()), dump.height)
    show_agreement("against the baseline", timed("dump, loading included: cassim", embed_dump, dump.height), exact)
    timed("dump, second run: cassim", embed_dump, dump.height)


def against_defaults(count: int, folder: Path) -> None:
    words = [f"w{number}" for number in range(1_000)]
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *(f"▁{word}" for word in words)]
    transformers.XLMRobertaTokenizer(vocab=[(piece, 0.0) for piece in pieces]).save_pretrained(folder)
    transformers.XLMRobertaModel(transformers.XLMRobertaConfig(vocab_size=len(pieces))).save_pretrained(folder)
    plain = Encoder(str(folder), bfloat16=False)

    @torch.inference_mode()
    def in_batches_of_32(texts: list[str]) -> np.ndarray:
        means = []
        for start in range(0, len(texts), 32):
            tokens = plain.tokenizer(texts[start : start + 32], padding=True, return_tensors="pt").to(plain.device)
            means.append(plain.pool(tokens["input_ids"], tokens["attention_mask"]).cpu())
        return torch.cat(means).numpy()

    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(words, length)) for length in np.sort(rng.integers(8, 60, count))]
    compare_loaded(Encoder(str(folder)), in_batches_of_32, texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--bare", action="store_true")
    parser.add_argument("--encoder", default="FacebookAI/xlm-roberta-base")
    options = parser.parse_args()
    count = (2_000 if options.large else 200) * (50 if torch.cuda.is_available() else 1)
    with tempfile.TemporaryDirectory() as folder:
        if options.bare:
            against_defaults(count, Path(folder))
        else:
            against_sentence_transformers(options.encoder, count, Path(folder))


if __name__ == "__main__":
    main()
