"""Topics from a sample, beside a fit on every text and beside plain umap-learn; --large adds a million texts.

The texts are the simulator's. Their vectors are simulated too: a centre for each of 25 subjects, plus noise.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import polars as pl
from sklearn.metrics import adjusted_rand_score

from benchmarks.measure import measure, show
from cassim.pipeline.simulate.simulator import simulate
from cassim.pipeline.text.layout import SAMPLE
from cassim.pipeline.text.topics import find_topics

SUBJECTS, WIDTH, LATENT = 25, 768, 24
POINTS = "import numpy; points = numpy.random.default_rng(0).normal(size=(2000, 768)).astype('f4')"
FIRST_MAP = {
    "cassim": "from cassim.pipeline.text.layout import project_2d; project_2d(points, 0)",
    "plain umap-learn": "import umap; umap.UMAP(compatibility_layout=True, random_state=0, n_jobs=1).fit(points)",
}


def embedded_texts(count: int) -> tuple[pl.DataFrame, pl.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    subjects = rng.integers(SUBJECTS, size=count)
    latent = rng.normal(size=(SUBJECTS, LATENT))[subjects] + rng.normal(size=(count, LATENT))  # subjects overlap
    vectors = latent.astype(np.float32) @ rng.normal(size=(LATENT, WIDTH)).astype(np.float32)
    posts = simulate().posts.select("text").sample(count, with_replacement=True, seed=0)
    posts = posts.with_columns(message_id=pl.int_range(count).cast(pl.String))
    return posts, posts.select("message_id", embedding=vectors), subjects


def fit(count: int, samples: list[int]) -> None:
    posts, embeddings, subjects = embedded_texts(count)
    labels = []

    def run(sample: int) -> None:
        labels.append(find_topics(posts, embeddings, sample=sample).message_topics["topic"])

    for sample in samples:
        show([measure(f"topics of {count:,} texts, fitted on {sample:,}", partial(run, sample), count, "texts")])
        print(f"  adjusted Rand index with the true subjects: {adjusted_rand_score(subjects, labels[-1]):.3f}")
    if len(labels) == 2:
        print(f"  adjusted Rand index between the two fits: {adjusted_rand_score(*labels):.3f}")


def first_starts() -> None:
    for name, script in FIRST_MAP.items():
        with tempfile.TemporaryDirectory() as compiled:
            command = [sys.executable, "-c", f"{POINTS}; {script}"]
            start = partial(subprocess.run, command, env={**os.environ, "NUMBA_CACHE_DIR": compiled}, check=True)
            show(measure(f"map of 2,000 points, {which} process: {name}", start) for which in ("first", "later"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    large = parser.parse_args().large
    find_topics(*embedded_texts(200)[:2])  # compiles UMAP
    fit(20_000, [20_000, 4_000])
    if large:
        fit(1_000_000, [SAMPLE])
        first_starts()


if __name__ == "__main__":
    main()
