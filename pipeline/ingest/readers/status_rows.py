"""From a table with one row for each status, a collector's or the user's own, to statuses and their authors."""

import polars as pl

from cassim.pipeline.ingest.readers.cells import converted
from cassim.pipeline.ingest.readers.collectors import EPOCH, Collector
from cassim.pipeline.ingest.readers.ids import NULL_WORDS
from cassim.pipeline.ingest.readers.parsed import PROTECTED, STATUS, Parsed
from cassim.pipeline.ingest.readers.reposts_by_text import note_originals, retweeted_handle, text_key
from cassim.pipeline.ingest.readers.snowflake import add_edits, snowflake_times
from cassim.pipeline.ingest.readers.status_tables import STATUS_TABLE, add_status_table
from cassim.pipeline.tables import ATTRIBUTES, TIME, USER_DETAILS, conform

WHOSE = ("", "original_", "quoted_")
OF_A_USER = ("handle", "name", "followers")
COLUMNS = pl.Schema(
    {
        **STATUS_TABLE,
        **{whose + name: USER_DETAILS[name] for whose in WHOSE for name in OF_A_USER},
        **{"reposter_user_id": pl.String(), "reposter_handle": pl.String(), "reposter_at": TIME},
        **{"seen_at": TIME, "protected": pl.Boolean(), "is_repost": pl.Boolean()},
        **{"versions": pl.String(), "other_id": pl.String(), "collected_via": pl.String()},
    }
)
PLAIN_NAMES = {"message_id": "id", "author_id": "user_id", "posted_at": "at"}
PLAIN_NAMES |= {"original_author_id": "original_user_id", "original_posted_at": "original_at"}


def add_plain_statuses(rows: pl.DataFrame, columns: dict[str, str], extras: pl.DataFrame, parsed: Parsed) -> None:
    """In a quote's row, the original's author and time are those of what it quotes."""
    table = _typed(rows, {PLAIN_NAMES.get(ours, ours): theirs for ours, theirs in columns.items()}, parsed)
    is_quote = pl.col("repost_of").is_null()
    quoted = (pl.when(is_quote).then("original_" + name).alias("quoted_" + name) for name in ("user_id", "at"))
    _add(table.with_columns(quoted), parsed, extras)


def add_collected(rows: pl.DataFrame, columns: dict[str, str], collector: Collector, parsed: Parsed) -> None:
    ids = {theirs for ours, theirs in columns.items() if ours.endswith(("id", "_of", "is_reply"))}
    if collector.id_prefix:
        rows = rows.with_columns(pl.col(*ids).cast(pl.String).str.strip_prefix(collector.id_prefix))
    if collector.clock:
        times = {theirs for ours, theirs in columns.items() if COLUMNS[ours] == TIME}
        rows = rows.with_columns(_by_clock(rows[name], collector.clock) for name in times)
    flags = [name for name in ("has_media", "has_link", "is_reply") if name in columns]
    table = collector.adjust(_typed(rows, columns, parsed).with_columns(pl.col(flags).fill_null(False)))
    if collector.tweets:
        table = _as_tweets(table if "repost_of" in columns else _with_retweets_by_text(table, parsed), parsed)
    parsed.aliases.extend(table.select(alias="other_id", id="id").drop_nulls())
    _add(table, parsed)


def _by_clock(written: pl.Series, clock: str) -> pl.Series:
    """Unchanged if any is written otherwise, as after a spreadsheet."""
    if written.dtype != pl.String:
        return written
    if clock == EPOCH:
        times = (written.cast(pl.UInt32, strict=False).cast(pl.Int64) * 1_000_000).cast(TIME)
    else:
        times = written.str.to_datetime(clock, strict=False, time_zone="UTC", time_unit="us", cache=False)
    return times if written.filter(times.is_null()).drop_nulls().is_in(NULL_WORDS).all() else written


def _typed(rows: pl.DataFrame, columns: dict[str, str], parsed: Parsed) -> pl.DataFrame:
    typed = (converted(rows, theirs, ours, COLUMNS[ours], parsed) for ours, theirs in columns.items())
    table = conform(pl.DataFrame([rows["line"], *typed]), COLUMNS)
    nothing = [number for number in ("0", "-1") if number not in table["id"]]  # as databases write it
    return table.with_columns(pl.when(~pl.col(name).is_in(nothing)).then(name) for name in ("repost_of", "quote_of"))


def _with_retweets_by_text(table: pl.DataFrame, parsed: Parsed) -> pl.DataFrame:
    table = table.with_columns(named=retweeted_handle(pl.col("text")))
    is_retweet = pl.col("is_repost").fill_null(pl.col("named").is_not_null())
    note_originals(table.remove(is_retweet), pl.col("handle"), parsed)
    prefix = (pl.col("named").str.len_chars() + len("RT @:")).fill_null(0)
    original = text_key(pl.coalesce("original_handle", "named"), pl.col("text").str.slice(prefix))
    return table.with_columns(repost_of=pl.when(is_retweet).then(original))


def _as_tweets(table: pl.DataFrame, parsed: Parsed) -> pl.DataFrame:
    for tweet in table.filter("protected")["id"]:
        parsed.notices.append(STATUS, tweet, PROTECTED, True, None)
    edited = table.filter(pl.col("repost_of").is_null(), pl.col("versions").str.contains(r"\d\D+\d"))
    for line, versions, author in edited.select("line", pl.col("versions").str.extract_all(r"\d+"), "user_id").rows():
        add_edits(parsed, line, versions, author)

    def address(whose: str, tweet: str) -> pl.Expr:
        return pl.format("https://x.com/{}/status/{}", pl.col(whose + "handle").fill_null("i"), tweet)

    repeated = ("text", "reported_shares", *ATTRIBUTES.keys() - {"link", "is_reply"})
    return table.with_columns(
        *(pl.coalesce("original_" + name, name) for name in repeated),
        at=pl.coalesce("at", snowflake_times(pl.col("id"))),
        original_at=pl.coalesce("original_at", snowflake_times(pl.col("repost_of"))),
        quoted_at=pl.coalesce("quoted_at", snowflake_times(pl.col("quote_of"))),
        link=pl.coalesce("link", address("", "id")),
        original_link=address("original_", "repost_of"),
        quoted_link=address("quoted_", "quote_of"),
    )


def _add(table: pl.DataFrame, parsed: Parsed, extras: pl.DataFrame | None = None) -> None:
    add_status_table(parsed, table, extras)
    for whose in WHOSE:
        details = table.select(*(pl.col(whose + name).alias(name) for name in ("user_id", *OF_A_USER)), "seen_at")
        parsed.user_details.extend(details.filter(pl.any_horizontal(pl.col(OF_A_USER).is_not_null())))
