from datetime import UTC, date, datetime

import polars as pl
import pytest

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.readers.counts import parse_counts
from cassim.pipeline.ingest.readers.options import ReadOptions
from cassim.pipeline.ingest.readers.times import parse_times
from cassim.pipeline.ingest.reading import ingest

MOMENT = datetime(2024, 3, 13, 14, 5, tzinfo=UTC)
CLEAN = "message_id,user_id,shared_at\nm,007,2024-03-13T14:00:00Z\nm,1234567890123456789,2024-03-13T14:05:00Z\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return ingest(tmp_path, **settings)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n,,,\r\n\r\n"),
        "\ufeff" + CLEAN.strip(),
        "Export of shares,,\n\n" + CLEAN,
        CLEAN + CLEAN,
        CLEAN.replace("message_id,user_id,shared_at", "Message ID,userId,TIME"),
    ],
)
def test_tables_as_people_save_them(read, text):
    found = read(text)
    assert found.posts["author_id"].to_list() == ["007"]
    assert found.shares.rows() == [("m", "1234567890123456789", MOMENT, None, None)]
    assert found.rejected.is_empty()


@pytest.mark.parametrize(
    "value",
    [
        "2024-03-13 14:05",
        "2024-03-13T19:35:00+05:30",
        "2024-03-13 09:05:00.000-0500",
        "2024/03/13 14:05:00 UTC",
        "13.03.2024 14:05",
        "3/13/24 2:05 PM",
        "13 Mar 2024 14:05",
        "March 13, 2024 14:05",
        "Wed Mar 13 14:05:00 +0000 2024",
        "20240313140500",
        "1710338700",
        "1.7103387e+12",
        1710338700.0,
        1710338700_000,
        1710338700_000_000,
        1710338700_000_000_000,
        MOMENT.replace(tzinfo=None),
    ],
)
def test_times(value):
    assert parse_times(pl.Series([value, None]), ReadOptions(), "").to_list() == [MOMENT, None]


@pytest.mark.parametrize("value", [2024, "20240101", date(2024, 1, 1), "2024-01-01", "01/01/2024"])
def test_whole_days_and_years(value):
    assert parse_times(pl.Series([value]), ReadOptions(), "").item() == datetime(2024, 1, 1, tzinfo=UTC)


def test_what_is_no_time_becomes_null():
    values = ["soon", "2024-02-30", "2024-03-13T25:00", "2024-03-13T14:0", "inf", "NaN", "1e300", "0001-01-01", "13-03"]
    assert parse_times(pl.Series(values), ReadOptions(), "").to_list() == [None] * len(values)


def test_time_zone_applies_only_where_none_is_written():
    values = pl.Series(["2024-03-13 15:05", "2024-03-13T14:05:00Z", "1710338700"])
    assert parse_times(values, ReadOptions(timezone="Europe/Paris"), "").to_list() == [MOMENT] * 3


def test_day_and_month_order(read):
    text = "message,user,time\nm,a,01/02/2024\n"
    with pytest.raises(CassimError, match=r"ambiguous in column time of data.csv \(01/02/2024\): set date_order"):
        read(text)
    assert read(text, date_order="dmy").posts["posted_at"].item().month == 2
    assert read(text, date_order="mdy").posts["posted_at"].item().month == 1


def test_own_column_names(read):
    text = CLEAN.replace("message_id,user_id,shared_at", "Beitrag,Wer,Wann")
    with pytest.raises(CassimError, match=r"has the columns Beitrag, Wer, Wann.*columns setting"):
        read(text)
    assert len(read(text, columns={"message_id": "beitrag", "user_id": "Wer", "shared_at": "Wann"}).shares) == 1


@pytest.mark.parametrize("block", [150, 2**22])
def test_broken_rows_cost_only_themselves(read, monkeypatch, block):
    monkeypatch.setattr("cassim.pipeline.ingest.readers.source.BLOCK", block)
    rows = [f'm,u{number},{1710338700 + number},"twö\nlines"\n'.encode() for number in range(100)]
    rows[10], rows[20] = b'm,u10,1710338710,"cut\n', b"m,u20,never,\n"
    rows[30], rows[40] = b"m,\xe9,1710338730,\n", b"m,u40,1710338740,a,b\n"
    found = read(b"message,user,time,text\n" + b"".join(rows))
    assert len(found.shares) == 95
    assert found.rejected["line"].to_list() == [22, 41, 60, 79]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("1234567890123456789", "1.23457E+18"), r"user_id of data.csv have been rounded \(1.23457E\+18"),
        ("message,user,time\n" + "".join(f"m,12345678901234{n}0000,5\n" for n in range(3)), "have been rounded"),
        ("message,user,time\nm,a,1.71034E+12\n", "rounded the times"),
        ("message,user,time\nm,a,45364.58\n", "spreadsheet's day numbers"),
        ("message,user,time\nm,a,never\nm,b,never\n", "no readable shared_at, first at line 2"),
        ("message,user,time\n", "no cascades"),
        (CLEAN.encode("utf-16-le"), "UTF-16"),
        ("", "is empty"),
        (b"PK\x03\x04abc", "workbook"),
        (b"PAR1abc", "damaged or cut-off Parquet"),
        ("window.YTD.tweets.part0 = [\n{}]", "personal Twitter archive"),
        ('{"id_str": "1", "screen_name": "u1"}', "list of users"),
        ("Just a note\n", "no format"),
    ],
)
def test_refusals_name_the_cause(read, content, cause):
    with pytest.raises(CassimError, match=cause):
        read(content)


def test_float_ids_are_kept_only_while_exact(tmp_path):
    pl.DataFrame({"message": 1, "user": [5.0, 6.0], "time": [1, 2]}).write_parquet(tmp_path / "a")
    assert ingest(tmp_path).shares["user_id"].to_list() == ["6"]
    pl.DataFrame({"message": 1, "user": [5.0, 2.0**60], "time": [1, 2]}).write_parquet(tmp_path / "a")
    with pytest.raises(CassimError, match="rounded"):
        ingest(tmp_path)


def test_a_faulty_posts_table_is_never_passed_over(read):
    read(CLEAN, "shares.csv")
    with pytest.raises(CassimError, match="a table of posts needs"):
        read("message_id,author_id\nm,a\n", "posts.csv")
    with pytest.raises(CassimError, match=r"No share in shares\.csv names a known post"):
        read("message_id,author_id,posted_at\nM,a,2024-01-01\n", "posts.csv")


def test_counts():
    written = pl.Series(["1200", "1,200", "1.200", " 1 200", "1200.0", "１２００", "1.5", "n/a", "-3"])
    assert parse_counts(written).to_list() == [1200] * 6 + [None] * 3
