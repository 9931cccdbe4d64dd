"""How much a topic's keywords occur together: NPMI and C_V, with each text as one window."""

from typing import NamedTuple

import numpy as np

from cassim.pipeline.text.keywords import Corpus

EPSILON = 1e-12  # gensim's, so that figures compare with published ones


class Coherence(NamedTuple):
    npmi: float | None
    c_v: float | None


def coherence(corpus: Corpus, keywords: np.ndarray) -> Coherence:
    """Both measures for these vocabulary indices; fewer than two words have neither."""
    if len(keywords) < 2:
        return Coherence(None, None)
    occurs = corpus.counts[:, keywords].sign()
    together = (occurs.T @ occurs).toarray() / occurs.shape[0]
    alone = together.diagonal()
    npmi = np.log((together + EPSILON) / np.outer(alone, alone)) / -np.log(together + EPSILON)
    whole = npmi.sum(axis=0)
    cosines = npmi @ whole / np.maximum(np.linalg.norm(npmi, axis=1) * np.linalg.norm(whole), EPSILON)
    return Coherence(float(npmi[np.triu_indices(len(keywords), 1)].mean()), float(cosines.mean()))
