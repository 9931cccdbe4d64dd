"""Susceptibility and influence patterns, SP@K and IP@K (the paper's section 4.3), against two null models."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from cassim.model.progress import Progress
from cassim.pipeline.analysis import inference
from cassim.pipeline.analysis.activity import ALWAYS, Activity, adjacency
from cassim.pipeline.analysis.exposures import Links
from cassim.pipeline.analysis.similarity import Measured, counted_patterns, favourite_topics, uniform_patterns

PATTERNS = pl.Schema(
    {
        "user_id": pl.String(),
        "measure": pl.String(),
        "k": pl.Int32(),
        "observed": pl.Float64(),
        "paper_null": pl.Float64(),
        "exposure_null": pl.Float64(),
    }
)
MEASURES = ("SP", "IP")
RUN = 10  # topics are permuted among this many of an author's consecutive messages, so that trends survive


class Patterns:
    """Measures the chosen users under any labelling of the messages. Columns are SP for each K, then IP."""

    def __init__(self, activity: Activity, links: Links, users: np.ndarray, ks: Sequence[int]) -> None:
        self.activity, self.users, self.ks = activity, users, np.array(ks)
        self.topics, self.shuffler = len(activity.topic_ids), TopicShuffler(activity)
        self.shares = activity.offsets(activity.user[activity.is_share]), activity.message[activity.is_share]
        received = links.where(np.argsort(links.follower, kind="stable"))
        self.sides = [
            (activity.offsets(received.follower), received.followee, received.message),
            (activity.offsets(links.followee), links.follower, links.message),
        ]

    def measured(self, topic: np.ndarray) -> Measured:
        favourites = favourite_topics(self.users, *self.shares, topic, self.topics, min(self.ks.max(), self.topics))
        return Measured(self.users, favourites, self.ks)

    def counted(self, topic: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each user's values, and the pairs of topics behind them."""
        measured = self.measured(topic)
        means, pairs = zip(*(counted_patterns(measured, side, topic, self.topics) for side in self.sides), strict=True)
        return np.hstack(means), np.hstack(pairs)

    def uniform(self, followers: sparse.csr_array, rng: np.random.Generator) -> np.ndarray:
        """One draw of the paper's null."""
        measured = self.measured(self.activity.topic)
        end, adoptions = self.activity.time.max(initial=ALWAYS), self.activity.adoption_counts
        susceptibility, _ = uniform_patterns(measured, adjacency(followers.tocsc()), end, adoptions, False, rng)
        influence, _ = uniform_patterns(measured, adjacency(followers), end, adoptions, True, rng)
        return np.hstack([susceptibility, influence])


class TopicShuffler:
    """The exposure-preserving null: every cascade stays as it was, and topics move among an author's messages."""

    def __init__(self, activity: Activity) -> None:
        self.topic = activity.topic
        self.messages = np.sort(activity.message[~activity.is_share])
        author = activity.author[self.messages]
        place = np.arange(len(author)) - np.searchsorted(author, author)
        self.run = np.cumsum(place % RUN == 0)

    def movable(self) -> int:
        """How many messages can get another topic."""
        changes = (np.diff(self.topic[self.messages]) != 0) & (np.diff(self.run) == 0)
        return int(np.isin(self.run, self.run[1:][changes]).sum())

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        topic = self.topic.copy()
        topic[self.messages] = topic[self.messages[np.argsort(self.run + rng.random(len(self.run)))]]
        return topic


def draw_exposure_null(patterns: Patterns, permutations: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The last draw, each draw's mean over users, and each user's sum and count over the draws."""
    total, count = np.zeros((2, len(patterns.users), len(MEASURES) * len(patterns.ks)))
    means, progress = [], Progress("Permuting topics", permutations)
    threads = pl.thread_pool_size()
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, permutations, threads):  # a few at a time, to bound memory
            generators = rng.spawn(min(threads, permutations - start))
            for drawn, pairs in pool.map(lambda own: patterns.counted(patterns.shuffler.draw(own)), generators):
                values, defined = np.fmax(drawn, 0), pairs > 0
                total += values
                count += defined
                means.append(inference.ratio(np.einsum("ij->j", values), np.einsum("ij->j", defined, dtype=int)))
                progress.advance()
    return drawn, np.array(means), total, count


def measure_patterns(
    patterns: Patterns, followers: sparse.csr_array, permutations: int, rng: np.random.Generator
) -> tuple[pl.DataFrame, list[dict[str, Any]]]:
    """The per-user table, and a summary for each measure and K."""
    observed, pairs = patterns.counted(patterns.activity.topic)
    uniform = patterns.uniform(followers, rng)
    permuted, permuted_means, total, count = draw_exposure_null(patterns, permutations, rng)
    means = inference.mean_of(observed)
    adjusted = inference.adjusted_p_values(means, permuted_means)
    user_ids = patterns.activity.user_ids.gather(patterns.users)
    tables, summaries = [], []
    for column, (measure, k) in enumerate(product(MEASURES, patterns.ks.tolist())):
        own, paper, used = observed[:, column], uniform[:, column], int(pairs[:, column].sum())
        values = user_ids, measure, k, own, paper, permuted[:, column]
        table = pl.DataFrame(dict(zip(PATTERNS, values, strict=True)), PATTERNS)
        tables.append(table.fill_nan(None).filter(pl.any_horizontal(pl.col(pl.Float64).is_not_null())))
        against_paper = inference.grouped_totals(own, np.nan_to_num(paper), np.isfinite(paper), rng)
        against_permuted = inference.grouped_totals(own, total[:, column], count[:, column], rng)
        summaries.append(
            {
                "measure": measure,
                "k": k,
                "users": int(np.isfinite(own).sum()),
                "pairs": used,
                "pairs_left_out": len(own) * k * (k - 1) // 2 - used,
                "observed": inference.number(means[column]),
                "paper_null": {
                    **inference.effect(own, against_paper, rng),
                    "p_value": inference.swap_p_value(against_paper, rng),
                },
                "exposure_null": {
                    **inference.effect(own, against_permuted, rng),
                    "p_value": inference.share_as_low(means[column], permuted_means[:, column]),
                    "adjusted_p_value": adjusted[column],
                },
            }
        )
    return pl.concat(tables), summaries
