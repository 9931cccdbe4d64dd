"""The words of texts in any script, the words that set each topic apart, and how coherent those are."""

import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from icu4py.breakers import WordBreaker
from scipy import sparse

KEYWORDS = 10
MAX_WORDS = 110  # C_V's window, and more than the encoder reads
MAX_CHARACTERS = 50 * MAX_WORDS
FIRST_IDEOGRAPH = "\u3400"  # from here up, one character can be a word
LIFT = 2
EPSILON = 1e-12  # gensim's, so that coherences compare with published ones


class Corpus(NamedTuple):
    vocabulary: list[str]
    counts: sparse.csc_array  # [texts, words]


def words(text: str) -> list[str]:
    """Lower-case words by ICU's rules and dictionaries, without numbers, symbols and lone letters."""
    pieces = WordBreaker(unicodedata.normalize("NFC", text[:MAX_CHARACTERS].lower()), "und")
    long_enough = (piece for piece in pieces if len(piece) > 1 or piece >= FIRST_IDEOGRAPH)
    return [piece for piece in long_enough if any(map(str.isalpha, piece))][:MAX_WORDS]


def count_words(texts: Iterable[str]) -> Corpus:
    index: dict[str, int] = {}
    columns: list[int] = []
    ends = [0]
    for text in texts:
        columns += (index.setdefault(word, len(index)) for word in words(text))
        ends.append(len(columns))
    counts = sparse.csr_array((np.ones(len(columns)), columns, ends), shape=(len(ends) - 1, len(index)))
    counts.sum_duplicates()
    return Corpus(list(index), counts.tocsc())


def top_words(corpus: Corpus, labels: np.ndarray) -> list[np.ndarray]:
    """For each label from 0 up, its best words by class-based TF-IDF, as indices into the vocabulary.

    Words that recur in the topic, and are `LIFT` times as frequent there as elsewhere, come first: that keeps
    function words out without a stop list for every language.
    """
    total = corpus.counts.sum(axis=0)
    rarity = np.log1p(total.sum() / (labels.max() + 1) / total)
    best = []
    for label in range(labels.max() + 1):
        inside = (labels == label) @ corpus.counts
        outside = total - inside
        typical = (inside > 1) & (inside * outside.sum() >= LIFT * outside * inside.sum())
        used = np.flatnonzero(inside)
        best.append(used[np.lexsort((-(inside * rarity)[used], ~typical[used]))[:KEYWORDS]])
    return best


class Coherence(NamedTuple):
    npmi: float | None
    c_v: float | None


def coherence(corpus: Corpus, keywords: np.ndarray) -> Coherence:
    """How much these words occur together, with each text as one window. Fewer than two have neither measure."""
    if len(keywords) < 2:
        return Coherence(None, None)
    occurs = corpus.counts[:, keywords].sign()
    together = (occurs.T @ occurs).toarray() / occurs.shape[0]
    alone = together.diagonal()
    npmi = np.log((together + EPSILON) / np.outer(alone, alone)) / -np.log(together + EPSILON)
    whole = npmi.sum(axis=0)
    cosines = npmi @ whole / np.maximum(np.linalg.norm(npmi, axis=1) * np.linalg.norm(whole), EPSILON)
    return Coherence(float(npmi[np.triu_indices(len(keywords), 1)].mean()), float(cosines.mean()))
