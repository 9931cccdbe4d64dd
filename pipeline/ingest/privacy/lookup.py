"""From what a caller named, by an id, a handle or another alias, to the ids that our tables have."""

from typing import NamedTuple

import polars as pl

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.privacy.aliases import searchable
from cassim.pipeline.ingest.privacy.ids import distinct
from cassim.pipeline.ingest.privacy.pseudonyms import Key


class Identified(NamedTuple):
    each: pl.Series  # the id for each name; one that matches nothing stands for itself, in case later data has it
    unknown: list[str]  # those names, as they were given
    spellings: pl.Series  # what they would be as aliases

    @property
    def ids(self) -> pl.Series:
        return distinct(self.each)


def identify(given: pl.Series, ids: pl.Series, aliases: pl.DataFrame, key: Key | None = None) -> Identified:
    """For distinct names. An id goes before one of the `aliases`. `key` is that of tables with pseudonyms."""
    name = pl.col("given")
    # A handle may come without its @, and some tables' ids are handles. A number could be somebody else's id.
    forms = given.to_frame("given").select(
        own=name,
        alias=searchable(name),
        handle=searchable(name.str.replace(r"^@?(.*\D)", "@$1")),
        bare=name.str.replace(r"^@(.*\D)", "$1"),
    )
    names = forms.with_columns((key.pseudonyms(form) if key else form).alias(form.name) for form in forms)
    names = names.with_columns(given=given)
    for form in ("alias", "handle"):
        meanings = aliases.rename({"alias": form, "id": f"id_of_{form}"})
        names = names.join(meanings, on=form, how="left", maintain_order="left")
    own, bare = (pl.when(pl.col(form).is_in(ids.implode())).then(form) for form in ("own", "bare"))
    names = names.with_columns(id=pl.coalesce(own, "id_of_alias", "id_of_handle", bare))
    if len(shared := names.filter(pl.col("id").n_unique().over("given") > 1)):
        listed = ", ".join(shared.filter(given=shared["given"][0])["id"].unique().sort())
        raise CassimError(f"{shared['given'][0]!r} stands for each of {listed}: give the id of the one you mean.")
    names = names.unique("given", keep="first", maintain_order=True)
    unknown = names.filter(pl.col("id").is_null())
    spellings = distinct(unknown["alias"], unknown["handle"])
    return Identified(names["id"].fill_null(names["own"]), unknown["given"].to_list(), spellings)
