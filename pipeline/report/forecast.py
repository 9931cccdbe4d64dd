"""`forecast.html`: which live messages will grow most, and who is next. No matplotlib, so that it costs no time."""

from typing import Any

import polars as pl

from cassim.pipeline.report.pages import render

MESSAGES, ADOPTERS = 20, 5


def forecast_page(sizes: pl.DataFrame, adopters: pl.DataFrame, posts: pl.DataFrame, about: dict[str, Any]) -> str:
    growing = (
        sizes.with_columns(growth=pl.col("size") - pl.col("observed"))
        .sort("growth", descending=True, maintain_order=True)
        .head(MESSAGES)
    )
    likeliest = (
        adopters.filter(pl.col("message_id").is_in(growing["message_id"].implode()), pl.col("probability") > 0)
        .group_by("message_id")
        .agg(next=pl.struct("user_id", "handle", "name", "probability").head(ADOPTERS))
    )
    shown = growing.join(posts.select("message_id", "text"), on="message_id", maintain_order="left").join(
        likeliest, on="message_id", how="left", maintain_order="left"
    )
    return render(
        "forecast.html", messages=shown.to_dicts(), total=len(sizes), latest=sizes["forecast_at"].max(), about=about
    )
