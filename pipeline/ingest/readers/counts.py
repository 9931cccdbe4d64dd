"""Counts as spreadsheets write them."""

import polars as pl


def parse_counts(text: pl.Series) -> pl.Series:
    """Null for what is no count. Counts are whole, so a mark before three digits separates thousands."""
    if (plain := text.cast(pl.UInt32, strict=False)).null_count() == text.null_count():
        return plain.cast(pl.Int64)
    digits = text.str.normalize("NFKC").str.strip_chars().str.replace(r"[.,]00?$", "")
    digits = digits.str.replace_all(r"[., '’](\d{3})", "$1")
    return digits.cast(pl.UInt32, strict=False).cast(pl.Int64)
