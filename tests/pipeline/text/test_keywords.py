import numpy as np
import pytest

from cassim.pipeline.text.keywords import count_words, top_words, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't PANIC: a #Covid19 cure, 100% 🙂", ["don't", "panic", "covid19", "cure"]),
        ("Cafe\u0301 café", ["café", "café"]),
        ("政府宣布选举", ["政府", "宣布", "选举"]),
        ("ฉันรักภาษาไทย", ["ฉัน", "รัก", "ภาษา", "ไทย"]),
        ("猫が好き", ["猫", "好き"]),
        ("🙂 हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("", []),
    ],
)
def test_words_in_any_script(text, expected):
    assert words(text) == expected


def keywords(texts, labels):
    corpus = count_words(texts)
    return [[corpus.vocabulary[word] for word in best] for best in top_words(corpus, np.array(labels))]


def test_words_rank_by_class_based_tf_idf():
    # 60 words a class, so goal 3 log(1 + 60/3) = 9.1, team 4 log(1 + 60/4) = 11.1, win 5 log(1 + 60/7) = 11.3
    texts = ["goal " * 3 + "team " * 4 + "win " * 5, "win " * 2 + "vote " * 106]
    assert keywords(texts, [0, 1]) == [["win", "team", "goal"], ["vote", "win"]]
    # Shared with the other class, the most frequent word falls: win 5 log(1 + 60/15) = 8.0
    texts[1] = "win " * 10 + "vote " * 98
    assert keywords(texts, [0, 1])[0] == ["team", "goal", "win"]


def test_a_word_common_everywhere_comes_last():
    assert keywords(["the " * 30 + "goal goal", "the " * 30 + "vote vote"], [0, 1]) == [
        ["goal", "the"],
        ["vote", "the"],
    ]
