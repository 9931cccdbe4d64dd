"""From the statuses of a social network to posts and shares: merge copies and edits, and follow quotes."""

import polars as pl

from cassim.pipeline.ingest.readers.parsed import CAPTURED, Parsed

MAX_DOUBLINGS = 16  # chains of up to 65,536 quotes; a ring of them never ends


def canonical(name: str, aliases: pl.DataFrame) -> pl.Expr:
    aliases = aliases.unique("alias", keep="first")
    return pl.col(name).replace(aliases["alias"], aliases["id"]) if len(aliases) else pl.col(name)


def merge_statuses(parsed: Parsed, aliases: pl.DataFrame) -> pl.DataFrame:
    own, target = canonical("id", aliases), canonical("target", aliases)
    statuses = parsed.statuses.take().with_columns(own, target, edit=own != pl.col("id"))
    copies = statuses.filter(known=CAPTURED)["id"]
    parsed.skipped["repeated or edited copy"] += len(copies) - copies.n_unique()
    return _merge_copies(statuses)


def resolve_statuses(statuses: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    shares = _trace_to_messages(statuses.filter(pl.col("target").is_not_null()), statuses)
    posts = statuses.filter(pl.col("target").is_null())
    return (
        posts.select("text", "captured", "reported_shares", message_id="id", author_id="user_id", posted_at="at"),
        shares.select(
            *("file", "line", "message_id", "user_id", "parent_id", "captured"),
            shared_at="at",
            share_id="id",
            counted=~pl.col("quote") & (pl.col("target") == pl.col("message_id")),
        ),
    )


def described(rows: pl.DataFrame, own_id: str, details: pl.DataFrame, aliases: pl.DataFrame) -> pl.DataFrame:
    """Posts or shares with the columns of `details`, whose `message_id` is any version's id. The first version wins."""
    if details.is_empty():
        return rows
    status = canonical("message_id", aliases)
    details = details.sort(status != pl.col("message_id"), maintain_order=True).with_columns(status)
    details = details.unique("message_id", keep="first").rename({"message_id": own_id})
    return rows.join(details, on=own_id, how="left", maintain_order="left", suffix="_given")


def _merge_copies(statuses: pl.DataFrame) -> pl.DataFrame:
    """One row for each status. The first version wins, since a forecast could not have known an edit."""
    statuses = statuses.with_columns(captured=pl.col("known") == CAPTURED)
    repeated = statuses["id"].is_duplicated()
    merged = (
        statuses.filter(repeated)
        .sort("edit", "known", "at", maintain_order=True)
        .group_by("id", maintain_order=True)
        .agg(
            pl.col("file", "line", "user_id", "at", "known", "edit").first(),
            pl.col("text", "target", "via").first(ignore_nulls=True),
            pl.col("captured", "quote", "reported_shares").max(),
        )
    )
    return pl.concat([statuses.filter(~repeated), merged], how="diagonal")


def _trace_to_messages(shares: pl.DataFrame, statuses: pl.DataFrame) -> pl.DataFrame:
    """A share of a quote is a share of what that quotes, from the quoter."""
    targets = statuses.filter(pl.col("id").is_in(shares["target"].unique().implode()))
    links = targets.select("id", "user_id", message_id=pl.coalesce("target", "id"))
    for _ in range(MAX_DOUBLINGS):
        further = links["message_id"].replace(links["id"], links["message_id"])
        if further.equals(links["message_id"]):
            break
        links = links.with_columns(further)
    links = links.select("message_id", target="id", parent_id="user_id")
    return shares.join(links, on="target", how="left", maintain_order="left").with_columns(
        pl.col("message_id").fill_null(pl.col("target")), parent_id=pl.coalesce("via", "parent_id")
    )
