from datetime import timedelta

import polars as pl
import pytest

from cassim.model.errors import CassimError
from cassim.pipeline.benchmark.preparation import exact_duration
from cassim.pipeline.benchmark.results import Difference, Mean, Result
from cassim.pipeline.benchmark.settings import BenchmarkSettings
from cassim.pipeline.benchmark.table import Table
from cassim.pipeline.durations import parse_duration
from cassim.pipeline.settings import check

TABLE = Table(
    "example",
    "Example",
    "50% of it.",
    [
        {"model": "a", "note": None, "MSLE": Mean(0.5, 0.25), "Δ": Difference(-0.1, -0.2, -0.05), "empty": None},
        {"model": "b_1", "note": "x | y & <b>\n\\input{z} --l2", "MSLE": None},
    ],
)


def result(messages, *seeds):
    return Result(pl.concat(pl.DataFrame({"message_id": messages, "msle": s, "seed": n}) for n, s in enumerate(seeds)))


def test_means_and_differences_by_hand():
    first = result(["a", "b", "c"], [1.0, 2.0, 6.0], [3.0, 4.0, 8.0])
    second = result(["b", "a"], [2.5, 1.5])
    assert first.mean("msle") == pytest.approx((4, 2**0.5))
    assert second.mean("msle") == (2, None)
    assert first.minus(second, "msle") == (0.5, 0.5, 0.5)  # so the messages were paired by id
    assert first.only({"a"}).mean("msle").value == 2
    assert first.mean("map100") is None and first.minus(Result(None, "Skipped."), "msle") is None


def test_numbers_keep_spreads_and_intervals():
    assert TABLE.numbers().drop("note").to_dict(as_series=False) == {
        "model": ["a", "b_1"],
        "MSLE": [0.5, None],
        "MSLE sd": [0.25, None],
        "Δ": [-0.1, None],
        "Δ low": [-0.2, None],
        "Δ high": [-0.05, None],
    }


def test_text_stays_text_in_markdown():
    assert TABLE.markdown("From my_data").splitlines()[2:] == [
        r"50% of it. From my\_data.",
        "",
        "| model | MSLE | Δ | note |",
        "| :-- | --: | --: | :-- |",
        r"| a | 0.500 ± 0.250 | -0.100 (-0.200 to -0.050)\* |  |",
        r"| b\_1 | – | – | x \| y \& \<b\> \\input{z} --l2 |",
    ]


def test_text_stays_text_in_latex():
    latex = TABLE.latex("From my_data")
    assert r"\caption{Example. 50\% of it. From my\_data.}" in latex
    assert r"a & 0.500 $\pm$ 0.250 &" in latex
    assert (
        r"b\_1 & -- & -- & x \textbar{} y \& \textless{}b\textgreater{} \textbackslash{}input\{z\} -{}-l2 \\" in latex
    )


@pytest.mark.parametrize("duration", [timedelta(hours=2), timedelta(seconds=100_001), timedelta(days=12_000, hours=6)])
def test_a_multiple_of_a_window_is_not_rounded(duration):
    assert parse_duration(exact_duration(duration)) == duration


def test_lists_may_have_commas_and_repeats():
    assert check(BenchmarkSettings, {"models": ["ridge, naive", "ridge"]}).models == ["ridge", "naive"]


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({"models": ["ridg"]}, "choose from cassim-plus"),
        ({"studies": ["all"]}, "choose from models"),
        ({"studies": [""]}, "at least one"),
        ({"windows": ["2"]}, "like 2x"),
        ({"windows": ["0x"]}, "above 0"),
        ({"windows": ["soon"]}, "not a duration"),
        ({"seeds": 0}, "seeds cannot be 0"),
    ],
)
def test_bad_settings_are_named(values, advice):
    with pytest.raises(CassimError, match=advice):
        check(BenchmarkSettings, values)
