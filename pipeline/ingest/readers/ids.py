"""Ids as exact strings, and the refusal of those that have lost digits."""

import polars as pl

from cassim.model.errors import CassimError

ROUNDED = r"^\d([.,]\d+)?[eE]\+\d+$|^\d{16,}\.0+$"
# How R, pandas, databases, JavaScript and spreadsheets write a missing value. "Nan" and "Na" are names.
NULL_WORDS = ["", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "-nan", "NAN", "NaT", "NULL", "null", "Null"]
NULL_WORDS += ["(null)", "\\N", "None", "nil", "undefined", "#NULL!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#DIV/0!"]
DOUBTFUL = r"^\s|\s$|\.0+$|[eE]\+|^[0-9]{15}0{3,5}$"  # all else is tidy and exact as it stands


def without_null_words(values: pl.Expr) -> pl.Expr:
    return pl.when(~values.is_in(NULL_WORDS)).then(values)


def tidy_ids(ids: pl.Expr) -> pl.Expr:
    """Without padding, and without the `.0` of a whole number that has passed through a float unharmed."""
    return without_null_words(ids.str.strip_chars().str.replace(r"^([0-9]{1,15})\.0$", "$1"))


def exact_ids(values: pl.Series, where: str) -> pl.Series:
    if values.dtype == pl.String and _are_exact(values):
        return values
    ids = values.fill_nan(None) if values.dtype.is_float() else values
    ids = ids.cast(pl.String).to_frame().select(tidy_ids(pl.first())).to_series()
    rounded = ids.filter(ids.str.contains(ROUNDED))
    if values.dtype == pl.Float32:
        rounded = ids.filter(values.abs() > 2**24)
    long = ids.filter(ids.str.len_bytes().is_between(18, 20))
    if long.str.contains(r"^[1-9]\d{14}0+$").all() and long.n_unique() >= 3 and _varied(long):
        rounded = long  # spreadsheets keep 15 digits and write zeros for the rest
    if len(rounded):
        raise CassimError(
            f"The ids in {where} have been rounded ({rounded[0]}), as spreadsheets do to long numbers: "
            "export the data again with ids as text."
        )
    return ids


def _are_exact(ids: pl.Series) -> bool:
    """A quick look, which most columns pass."""
    numbers = ids.cast(pl.UInt64, strict=False)
    if numbers.null_count() == ids.null_count():
        long = numbers.filter(numbers >= 10**17)
        return long.is_empty() or bool((long % 1000 != 0).any())
    return not (ids.str.contains(DOUBTFUL) | ids.is_in(NULL_WORDS)).any()


def _varied(ids: pl.Series) -> bool:
    """Whether the last digits that a spreadsheet keeps are in use, unlike those of ids that are simply round."""
    return bool((ids.str.slice(12, 3) != "000").any())
