"""Forgetting users and messages for good, by any of their names."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from cassim.model.errors import CassimError
from cassim.model.progress import log
from cassim.pipeline.ingest.privacy.aliases import owners, searchable
from cassim.pipeline.ingest.privacy.forgotten import LIST, Forgotten, Removal
from cassim.pipeline.ingest.privacy.ids import MESSAGE_COLUMNS, USER_COLUMNS, distinct, ids_in
from cassim.pipeline.ingest.privacy.pseudonyms import Key
from cassim.pipeline.serving.forgetting.damage import delete_damaged
from cassim.pipeline.serving.forgetting.erasure import Stored
from cassim.pipeline.serving.forgetting.versions import indexes_of
from cassim.pipeline.storage import store
from cassim.pipeline.storage.folder import MARKER


class Forgetting(NamedTuple):
    """How many were found in the folder and taken out."""

    users: int
    messages: int  # the forgotten users' own included
    shares: int  # those that were named by their own ids
    versions: int  # that the folder holds
    unmatched: list[str]  # the given names under which it held nothing
    damaged: list[Path]  # the versions and files that had to be deleted


def forget_in_folder(out: Path, asked: Removal, cache: Path | None, stage_files: Sequence[str]) -> Forgetting:
    """The list is written before anything is rewritten, so that forgetting again finishes what a crash cut short."""
    forgotten = Forgotten.of(out)
    damaged = delete_damaged(out, stage_files)
    stored = Stored.of(out)
    tables = [*stored.tables.values(), *(table for version in stored.versions for table in indexes_of(version))]

    key, (user_aliases, status_aliases) = stored.key(), owners(tables)
    users, unknown_users = identify(asked.users, ids_in(tables, USER_COLUMNS), user_aliases, key)
    messages, unknown_messages = identify(asked.messages, ids_in(tables, MESSAGE_COLUMNS), status_aliases, key)
    forgotten = forgotten.including(Removal(users, messages))
    removal = stored.completed(forgotten.found_in(tables))
    forgotten = forgotten.including(removal)
    if (out / MARKER).exists():
        store.write(out / LIST, forgotten.table, forgotten.digest)
    stored.erase(removal, forgotten, cache)

    for kind, names in (("user", unknown_users), ("message", unknown_messages)):
        if names:
            log.warning("These matched no %s in %s: %s.", kind, out, ", ".join(map(repr, names)))
    shares, unmatched = len(removal.shares), unknown_users + unknown_messages
    return Forgetting(
        len(removal.users), len(removal.messages) - shares, shares, len(stored.versions), unmatched, damaged
    )


def identify(given: pl.Series, ids: pl.Series, aliases: pl.DataFrame, key: Key | None) -> tuple[pl.Series, list[str]]:
    """What to put on the list for the given names, and those of them that are none of `ids` and `aliases`.

    A name that matches nothing is listed itself, in case later data has it.
    """
    name = pl.col("given")
    # `bare` is for tables whose user ids are handles. A number could be somebody else's id.
    forms = given.to_frame("given").select(own=name, alias=searchable(name), bare=name.str.replace(r"^@(.*\D)", "$1"))
    names = forms.with_columns((key.pseudonyms(form) if key else form).alias(form.name) for form in forms)
    own, bare = (pl.when(pl.col(form).is_in(ids.implode())).then(form) for form in ("own", "bare"))
    names = names.with_columns(given=given).join(aliases, on="alias", how="left", maintain_order="left")
    names = names.with_columns(id=pl.coalesce(own, "id", bare))
    if len(shared := names.filter(pl.col("id").n_unique().over("given") > 1)):
        meanings = ", ".join(sorted(shared.filter(given=shared["given"][0])["id"]))
        raise CassimError(f"{shared['given'][0]!r} stands for each of {meanings}: give the id of the one you mean.")
    unknown = names.filter(pl.col("id").is_null())
    return distinct(names["id"], unknown["own"], unknown["alias"]), unknown["given"].to_list()
