import subprocess
import sys
from collections import Counter

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cassim.model.errors import CassimError
from cassim.pipeline.text.assign import assign_topics
from cassim.pipeline.text.topics import MESSAGE_TOPICS, find_topics, topics_schema

WIDTH = 48


def planted(subjects, each, seed=0):
    """Texts on numbered subjects, with nearly parallel vectors as XLM-RoBERTa gives; ids start with the subject."""
    rng = np.random.default_rng(seed)
    subject = rng.permutation(np.repeat(subjects, each))
    vectors = 50 + np.eye(WIDTH)[subject] + rng.normal(scale=0.08, size=(len(subject), WIDTH))
    ids = [f"{own}-{number}" for number, own in enumerate(subject)]
    texts = ["the " + " ".join(f"s{own}w{word}" for word in rng.choice(12, 6, replace=False)) for own in subject]
    return (
        pl.DataFrame({"message_id": ids, "text": texts}),
        pl.DataFrame({"message_id": ids, "embedding": vectors.astype(np.float32)}),
    )


def topic_by_subject(assigned):
    """Also checks that subjects and topics match one to one."""
    pairs = set(assigned.select(pl.col("message_id").str.split("-").list.first().cast(int), "topic").rows())
    assert len(pairs) == len(dict(pairs)) == len({topic for _, topic in pairs})
    return dict(pairs)


@pytest.fixture(scope="module")
def data():
    return planted(range(8), 40)


@pytest.fixture(scope="module")
def found(data):
    return find_topics(*data, topics=8)


def test_planted_subjects_are_found_and_described(data, found):
    assert found.message_topics.schema == MESSAGE_TOPICS
    assert found.topics.schema == topics_schema(WIDTH)
    assert found.message_topics["message_id"].equals(data[0]["message_id"])
    assert found.topics["topic"].to_list() == list(range(8))
    for subject, topic in topic_by_subject(found.message_topics).items():
        row = found.topics.row(topic, named=True)
        assert row["size"] == 40
        assert [word[:3] for word in row["keywords"]] == [f"s{subject}w"] * 10
        assert [example[0] for example in row["examples"]] == [str(subject)] * 5
        assert row["npmi"] > 0.5
        assert row["centroid"] == pytest.approx(50 + np.eye(WIDTH)[subject], abs=0.06)


def test_the_same_seed_gives_the_same_tables_in_any_order_of_posts(data, found):
    again = find_topics(data[0].reverse(), data[1], topics=8)
    for one, other in zip(found, again, strict=True):
        assert_frame_equal(one, other, check_exact=True)


def test_new_messages_get_topics_from_the_stored_table(found, tmp_path):
    found.topics.write_parquet(tmp_path / "topics.parquet")
    assigned = assign_topics(planted(range(8), 10, seed=1)[1], pl.read_parquet(tmp_path / "topics.parquet"))
    assert topic_by_subject(assigned) == topic_by_subject(found.message_topics)


def test_texts_outside_the_sample_get_a_topic_but_no_position(data):
    sampled = find_topics(*data, topics=8, sample=150)
    assert len(topic_by_subject(sampled.message_topics)) == 8
    assert sampled.message_topics["x"].count() == 150
    assert dict(sampled.topics.select("topic", "size").rows()) == Counter(sampled.message_topics["topic"])


def test_persisting_topics_keep_their_ids_and_new_ones_get_unused_ids(found):
    before = topic_by_subject(found.message_topics)
    later = find_topics(*planted(range(2, 10), 30, seed=2), topics=8, seed=5, previous=found.topics)
    after = topic_by_subject(later.message_topics)
    assert [after[subject] for subject in range(2, 8)] == [before[subject] for subject in range(2, 8)]
    assert {after[8], after[9]} == {8, 9}
    assert topic_by_subject(assign_topics(planted(range(2, 10), 3, seed=3)[1], later.topics)) == after


def test_zero_picks_the_planted_number(data):
    assert find_topics(*data, topics=0).topics.height == 8


@pytest.mark.parametrize(("texts", "expected"), [(1, 1), (2, 1), (12, 2), (24, 4), (100, 20)])
def test_few_texts_give_few_topics(data, texts, expected):
    small = find_topics(data[0], data[1].head(texts))
    assert small.topics.height == expected
    assert small.topics["size"].sum() == texts
    assert np.isfinite(small.message_topics.select("x", "y").to_numpy()).all()
    assert np.isfinite(small.topics.select("npmi", "c_v").to_numpy()).all()


def test_copies_of_a_text_count_once_in_the_fit_and_all_in_the_size(data):
    ids = pl.Series("message_id", [str(number) for number in range(300)])
    posts, embeddings = (table[np.arange(300) % 3].with_columns(ids) for table in data)
    copies = find_topics(posts, embeddings)
    assert copies.topics["size"].to_list() == [300]
    assert copies.message_topics.select("x", "y").n_unique() == 3


def test_texts_without_words_have_no_keywords_and_no_coherence(data):
    silent = find_topics(data[0].with_columns(text=pl.lit("🙂 !!")), data[1].head(20), topics=0)
    assert silent.topics.select("keywords", "npmi", "c_v").rows() == [([], None, None)] * 4


def test_another_encoders_topics_are_refused_for_assigning_and_ignored_as_previous(data, found):
    narrow = pl.DataFrame({"message_id": ["a", "b"], "embedding": np.eye(2, dtype=np.float32)})
    with pytest.raises(CassimError, match="another encoder"):
        assign_topics(narrow, found.topics)
    assert find_topics(data[0], narrow, previous=found.topics).topics["topic"].to_list() == [0]


@pytest.mark.parametrize("topics", [-1, 1001])
def test_an_impossible_number_of_topics_is_refused(data, topics):
    with pytest.raises(CassimError, match="number of topics"):
        find_topics(*data, topics=topics)


def test_no_text_gives_empty_tables(data, found):
    empty = find_topics(data[0], data[1].clear())
    assert (empty.message_topics.height, empty.topics.height) == (0, 0)
    assert (empty.message_topics.schema, empty.topics.columns) == (MESSAGE_TOPICS, found.topics.columns)
    assert assign_topics(data[1].head(2), empty.topics)["topic"].to_list() == [None, None]
    assert assign_topics(data[1].clear(), found.topics).is_empty()


def test_no_text_and_assigning_import_nothing_heavy(data, found, tmp_path):
    data[1].write_parquet(tmp_path / "embeddings")
    found.topics.write_parquet(tmp_path / "topics")
    script = """
import sys, polars as pl
from cassim.pipeline.text.assign import assign_topics
from cassim.pipeline.text.topics import find_topics
embeddings = pl.read_parquet("embeddings")
find_topics(pl.DataFrame(), embeddings.clear())
assign_topics(embeddings, pl.read_parquet("topics"))
assert not {"umap", "numba", "sklearn", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
