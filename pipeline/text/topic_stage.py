"""The topics stage, which keeps the ids of the topics that a previous version had."""

import polars as pl

from cassim.pipeline.storage.versions import Version
from cassim.pipeline.text.embed import encoder_identity
from cassim.pipeline.text.topics import Topics, find_topics


def model_topics(
    posts: pl.DataFrame, embeddings: pl.DataFrame, *, topics: int, encoder: str, seed: int, previous: Version | None
) -> Topics:
    is_same_space = previous and previous.manifest.encoder == encoder_identity(encoder)
    earlier = previous.load("topics") if previous and is_same_space else None
    return find_topics(posts, embeddings, topics=topics, seed=seed, previous=earlier)
