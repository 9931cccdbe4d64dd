"""How much of the data was lost in reading it, and the refusal of too much."""

from collections import Counter
from collections.abc import Hashable

import polars as pl

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.readers.assemble import Raw
from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.tables import REJECTED, conform


def unreadable_rows(parsed: Parsed) -> pl.DataFrame:
    """The rows that could not be read, unless a table has too many: a large sound one must not hide another's loss."""
    if not parsed.rejected:
        return REJECTED.to_frame()
    rejected = conform(parsed.rejected.take(), REJECTED).sort("file", "line", maintain_order=True)
    records: Counter[Hashable] = Counter()
    for file, count in parsed.records_in.items():
        records[parsed.tables.get(file)] += count
    limit = parsed.options.max_rejected
    for table in dict.fromkeys(map(parsed.tables.get, rejected["file"].unique(maintain_order=True))):
        files = [file for file in parsed.records_in if parsed.tables.get(file) == table]
        rows = rejected.filter(pl.col("file").is_in(files))
        forgiven = 1 if limit and records[table] > 1 else 0  # any interrupted download has one
        if len(rows) > max(limit * records[table], forgiven):
            raise CassimError(
                f"{len(rows):,} of {max(records[table], len(rows)):,} rows cannot be read, which is over "
                f"{limit * 100:g}% ({_commonest(rows, parsed)}): mend them or raise max_rejected."
            )
    return rejected


def check_shares_of_unreadable_posts(raw: Raw, unreadable: pl.DataFrame, parsed: Parsed) -> None:
    """A post takes its shares with it. A broken row's id is not known, so each is taken for the largest cascade."""
    rows = unreadable.filter(
        pl.col("file").is_in([file for file, table in parsed.tables.items() if table == ("posts",)])
    )
    if rows.is_empty():
        return
    lost = int(_shares_without_post(raw)["len"].top_k(len(rows)).sum())
    limit = parsed.options.max_rejected
    if lost > max(1, limit * len(raw.shares)):
        raise CassimError(
            f"{lost:,} of {len(raw.shares):,} shares have no post, which is over {limit * 100:g}%, "
            f"and {len(rows):,} of the posts cannot be read ({_commonest(rows, parsed)}): "
            "mend them or raise max_rejected."
        )


def retweets_of_dropped_messages(raw: Raw, parsed: Parsed) -> int:
    """As the platform counts them, or else as many as were seen."""
    reported = parsed.unreadable_posts.take().join(raw.posts, on="message_id", how="anti")
    seen = _shares_without_post(raw).select("message_id", reported_shares=pl.col("counted").cast(pl.Int64))
    counts = pl.concat([reported, seen], how="diagonal").group_by("message_id").max()
    return int(counts["reported_shares"].sum())


def _shares_without_post(raw: Raw) -> pl.DataFrame:
    orphans = raw.shares.select("message_id", "counted").join(raw.posts, on="message_id", how="anti")
    return orphans.group_by("message_id").agg(pl.len(), pl.col("counted").sum())


def _commonest(rows: pl.DataFrame, parsed: Parsed) -> str:
    reason = rows["reason"].mode().sort()[0]
    file, line, _ = rows.filter(reason=reason).row(0)
    value = f", where the time is {parsed.bad_times[file, line][:40]!r}" if (file, line) in parsed.bad_times else ""
    return f"most often: {reason}, first at line {line} of {file}{value}"
