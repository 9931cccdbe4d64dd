import numpy as np
import pytest
from gensim.corpora import Dictionary
from gensim.models import CoherenceModel

from cassim.pipeline.text.keywords import MAX_WORDS, coherence, count_words, words


def test_npmi_by_hand():
    corpus = count_words(["aa bb", "aa bb bb", "aa", "cc"])
    assert coherence(corpus, np.array([0, 1])).npmi == pytest.approx(np.log(0.5 / (0.75 * 0.5)) / -np.log(0.5))


@pytest.mark.parametrize(("ours", "theirs"), [("npmi", "c_npmi"), ("c_v", "c_v")])
def test_coherence_equals_gensims(ours, theirs):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in rng.zipf(1.3, length) % 200) for length in rng.integers(1, 130, 150)]
    corpus, tokens = count_words(texts), [words(text) for text in texts]
    topics = [rng.choice(np.arange(1, 150), 10, replace=False) for _ in range(5)]
    oracle = CoherenceModel(
        topics=[[corpus.vocabulary[word] for word in topic] for topic in topics],
        texts=tokens,
        dictionary=Dictionary(tokens),
        coherence=theirs,
        window_size=MAX_WORDS,
        processes=1,
    )
    scores = [getattr(coherence(corpus, topic), ours) for topic in topics]
    assert scores == pytest.approx(oracle.get_coherence_per_topic(), abs=1e-6)
