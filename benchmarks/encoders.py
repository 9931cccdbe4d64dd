"""Two encoders compared by their topics, on the simulated texts and on each folder's posts.parquet.

Figures are means over seeds, with their standard deviation. Subject and language are the adjusted mutual
information of the topics with the simulator's truth: 1 is the same partition, 0 is chance.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import adjusted_mutual_info_score

from cassim.pipeline.simulate.simulator import simulate
from cassim.pipeline.text.embed import embed
from cassim.pipeline.text.topics import find_topics

ENCODERS = ("FacebookAI/xlm-roberta-base", "sentence-transformers/paraphrase-multilingual-mpnet-base-v2")
SEEDS = range(3)


def scores(posts: pl.DataFrame, embeddings: pl.DataFrame, truth: pl.DataFrame | None, seed: int) -> dict[str, float]:
    assigned, topics = find_topics(posts, embeddings, seed=seed)
    result = topics.select(NPMI="npmi", C_V="c_v").mean().row(0, named=True)
    if truth is not None:
        both = assigned.join(truth.select("message_id", "language", subject="topic"), on="message_id")
        result |= {name: adjusted_mutual_info_score(both[name], both["topic"]) for name in ("subject", "language")}
    return result


def compare(name: str, posts: pl.DataFrame, truth: pl.DataFrame | None, cache: Path) -> None:
    print(f"{name}: {posts['text'].drop_nulls().n_unique():,} distinct texts")
    for encoder in ENCODERS:
        embeddings = embed(posts, encoder=encoder, cache=cache)
        runs = pl.DataFrame([scores(posts, embeddings, truth, seed) for seed in SEEDS])
        figures = (f"{run.name} {run.mean():.3f} ± {np.std(run.to_numpy(), ddof=1):.3f}" for run in runs)
        print(f"  {encoder:<62}", *figures, sep="  ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", type=Path)
    parser.add_argument("--cache", type=Path, help="an embedding cache to use and keep")
    options = parser.parse_args()
    simulation = simulate()
    with tempfile.TemporaryDirectory() as scratch:
        cache = options.cache or Path(scratch)
        compare("simulated", simulation.posts, simulation.message_truth, cache)
        for folder in options.data:
            compare(str(folder), pl.read_parquet(folder / "posts.parquet"), None, cache)


if __name__ == "__main__":
    main()
