"""Joining what the readers found, in all files, into raw posts, shares and follows."""

from dataclasses import dataclass, field, replace

import polars as pl

from cassim.model.errors import CassimError
from cassim.pipeline.privacy.forgotten import Removal
from cassim.pipeline.read.found import Found
from cassim.pipeline.read.papers import resolve_papers
from cassim.pipeline.read.statuses import resolve_statuses
from cassim.pipeline.tables import FOLLOWS, POSTS, SHARES, conform

# `counted` marks the shares that the platform's own count covers: retweets, not quotes.
RAW_SHARES = pl.Schema(
    {**SHARES, "file": pl.Categorical(), "line": pl.Int64(), "captured": pl.Boolean(), "counted": pl.Boolean()}
)


@dataclass(frozen=True)
class Raw:
    posts: pl.DataFrame
    shares: pl.DataFrame
    follows: pl.LazyFrame
    only_shares: bool  # the data is a table of shares, with no word on who posted
    withdrawn: Removal = field(default_factory=Removal.of_nobody)  # the accounts and statuses that it reports gone


def assemble(found: Found) -> Raw:
    """Kinds of record that were not found are passed over: for one live message they would be most of the work."""
    deleted = found.deleted.take()["id"].drop_nulls()
    parts = [(found.posts.take(), found.shares.take() if found.shares else RAW_SHARES.to_frame())]
    if found.statuses:
        parts.append(resolve_statuses(found, deleted))
    if found.papers or found.citations:
        parts.append(resolve_papers(found))
    if found.adoptions:
        parts.append(_first_adopters_post(found.adoptions.take()))
    table_shares = found.table_shares.take()
    has_posts = found.posts_table or any(len(posts) for posts, _ in parts)
    parts.append((POSTS.to_frame(), table_shares))

    posts = pl.concat(conform(posts, POSTS) for posts, _ in parts).with_columns(pl.col("captured").fill_null(True))
    shares = pl.concat(conform(shares, RAW_SHARES) for _, shares in parts)
    edges = FOLLOWS.to_frame()
    if found.edges:
        edges = found.edges.take().filter(~pl.col("id").is_in(deleted.implode()).fill_null(False))
        edges = conform(edges, FOLLOWS).unique(maintain_order=True)
    return Raw(
        posts,
        shares.with_columns(pl.col("captured", "counted").fill_null(True)),
        pl.concat([*found.follows, edges.lazy()]),
        only_shares=not has_posts and len(table_shares) > 0,
    )


def complete_posts(raw: Raw, found: Found) -> Raw:
    """Give the posts any texts that came apart from them. In a lone table of shares, a first sharer is the author."""
    posts, shares = raw.posts, raw.shares
    if raw.only_shares:
        has_post = pl.col("message_id").is_in(posts["message_id"].implode())
        firsts, later = _first_adopters_post(shares.filter(~has_post))
        posts = pl.concat([posts, conform(firsts.with_columns(captured=True), POSTS)])
        shares = pl.concat([shares.filter(has_post), later])
    elif found.posts_table:
        _check_ids_meet(shares, posts["message_id"])
    if found.texts:
        texts = found.texts.take().drop_nulls().unique("message_id", keep="first")
        given = pl.col("message_id").replace_strict(texts["message_id"], texts["text"], default=None)
        posts = posts.with_columns(pl.col("text").fill_null(given))
    return replace(raw, posts=posts, shares=shares)


def _first_adopters_post(adoptions: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    adoptions = adoptions.sort("shared_at", pl.col("parent_id").is_not_null(), maintain_order=True)
    first = pl.col("message_id").is_first_distinct()
    posts = adoptions.filter(first).select("message_id", author_id="user_id", posted_at="shared_at")
    return posts, adoptions.filter(~first)


def _check_ids_meet(shares: pl.DataFrame, messages: pl.Series) -> None:
    if len(shares) and len(messages) and not shares["message_id"].is_in(messages.implode()).any():
        raise CassimError(
            f"No share in {shares['file'][0]} names a known post (it has '{shares['message_id'][0]}', the posts have "
            f"'{messages[0]}'): use the same message ids in both."
        )
