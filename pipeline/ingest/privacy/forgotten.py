"""The list of forgotten users and messages. It holds salted hashes, so that it does not itself keep their ids."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl
import xxhash

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.privacy.aliases import names_in, owners
from cassim.pipeline.ingest.privacy.extras import extra_columns, without_mentions
from cassim.pipeline.ingest.privacy.ids import (
    ID_COLUMNS,
    MESSAGE_COLUMNS,
    USER_COLUMNS,
    columns_among,
    distinct,
    hashed,
    ids_in,
)
from cassim.pipeline.storage import store

LIST = "forgotten.parquet"
SALT, USER, MESSAGE = "salt", "user", "message"
SINGLE_SHARES = pl.Schema(dict.fromkeys(["message_id", "user_id", "share_id"], pl.String()))


@dataclass(frozen=True)
class Removal:
    """Ids to take out. `messages` may name shares too."""

    users: pl.Series
    messages: pl.Series
    # Whose and of what those shares are, since a version knows a share only by that.
    shares: pl.DataFrame = field(default_factory=SINGLE_SHARES.to_frame)
    # What else extra columns may call them.
    aliases: pl.Series = field(default_factory=distinct)
    names: pl.Series = field(default_factory=distinct)

    def __bool__(self) -> bool:
        return bool(len(self.users) or len(self.messages))

    @staticmethod
    def of_nobody() -> "Removal":
        return Removal(distinct(), distinct())

    def named_in(self, tables: Iterable[pl.LazyFrame]) -> "Removal":
        """With the aliases and names that these tables have for them."""
        tables = list(tables)
        pairs = zip(owners(tables), (self.users, self.messages), strict=True)
        aliases = (known.filter(pl.col("id").is_in(ids.implode()))["alias"] for known, ids in pairs)
        names = names_in(tables).filter(pl.col("user_id").is_in(self.users.implode())).collect()["name"]
        return replace(self, aliases=distinct(self.aliases, *aliases), names=distinct(self.names, names))

    def unmentioned(self, table: pl.LazyFrame) -> pl.LazyFrame:
        """Without the cells of other people's rows that name them."""
        return without_mentions(table, distinct(self.users, self.messages, self.aliases), self.names) if self else table

    def apply(self, table: pl.LazyFrame) -> pl.LazyFrame:
        """Without the rows about them. Other people's shares stay, without saying that they came through them."""
        users, messages = self.users.implode(), self.messages.implode()
        for columns, gone in ((USER_COLUMNS, users), (MESSAGE_COLUMNS, messages)):
            for name in columns_among(table, columns):
                is_gone = pl.col(name).cast(pl.String).is_in(gone).fill_null(False)
                if name == "parent_id":
                    table = table.with_columns(pl.when(~is_gone).then(pl.col(name)))
                else:
                    table = table.remove(is_gone)
        if columns_among(table, ["examples"]):
            table = table.with_columns(pl.col("examples").list.filter(~pl.element().is_in(messages)))
        if columns_among(table, ["file"]):  # some formats name each file after its message
            table = table.remove(pl.col("file").cast(pl.String).str.extract(r"([^/.]*)[^/]*$").is_in(messages))
        return self.unmentioned(table)

    def touches(self, table: pl.LazyFrame) -> bool:
        counts = [
            pl.len().alias(""),
            *(pl.count(name) for name in columns_among(table, ["parent_id"]) + extra_columns(table)),
        ]
        counts += [pl.col(name).list.len().sum() for name in columns_among(table, ["examples"])]
        before, after = (each.select(counts).collect(engine="streaming") for each in (table, self.apply(table)))
        return not before.equals(after)


@dataclass(frozen=True)
class Forgotten:
    table: pl.DataFrame = field(default_factory=pl.Schema({"kind": pl.String, "hash": pl.String}).to_frame)

    @staticmethod
    def of(folder: Path) -> "Forgotten":
        path = folder / LIST
        if not path.exists():
            return Forgotten()
        if store.stamp_of(path) is None or store.is_damaged(path):  # going on without it would let them back in
            raise CassimError(f"{path} is damaged or was not written by cassim: copy a version's {LIST} over it.")
        return Forgotten(store.read(path))

    def __bool__(self) -> bool:
        return len(self.table) > 0

    @property
    def digest(self) -> str:
        return xxhash.xxh3_64_hexdigest(self.table["hash"].str.join().item().encode())

    def hashes(self, kind: str) -> pl.Series:
        return self.table.filter(kind=kind)["hash"]

    def including(self, removal: Removal) -> "Forgotten":
        if not removal:
            return self
        salt = self.hashes(SALT).item() if self else secrets.token_hex(16)
        users, messages = (hashed(ids, salt.encode()) for ids in (removal.users, removal.messages))
        parts = {SALT: pl.Series([salt]), USER: users, MESSAGE: messages}
        added = [hashes.to_frame("hash").select(pl.lit(kind).alias("kind"), "hash") for kind, hashes in parts.items()]
        return Forgotten(pl.concat([self.table, *added]).unique().sort("kind", "hash"))

    def among(self, kind: str, ids: pl.Series) -> pl.Series:
        listed = self.hashes(kind)
        if listed.is_empty():
            return ids.clear()
        return ids.filter(hashed(ids, self.hashes(SALT).item().encode()).is_in(listed.implode()))

    def found_in(self, tables: Iterable[pl.LazyFrame]) -> Removal:
        """The ids in these tables that are forgotten under any of their names, and what forgotten users wrote."""
        tables, found = list(tables), []
        for kind, columns, aliases in zip((USER, MESSAGE), ID_COLUMNS, owners(tables), strict=True):
            ids = ids_in(tables, columns)
            listed = self.among(kind, aliases.remove(pl.col("alias").is_in(ids.implode()))["alias"])
            found.append(distinct(self.among(kind, ids), aliases.filter(pl.col("alias").is_in(listed.implode()))["id"]))
        users, messages = found
        return Removal(users, distinct(messages, messages_in(tables, users))).named_in(tables)


def messages_in(tables: Iterable[pl.LazyFrame], authors: pl.Series) -> pl.Series:
    is_theirs = pl.col("author_id").cast(pl.String).is_in(authors.implode())
    return ids_in((table.filter(is_theirs) for table in tables if columns_among(table, ["author_id"])), ["message_id"])
