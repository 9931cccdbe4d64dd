import gzip

import polars as pl
import pytest

from cassim.model.errors import CassimError
from cassim.pipeline.read.id_lists import read_ids

LONG = "1234567890123456789"


@pytest.mark.parametrize(
    "text",
    [
        f"007\n{LONG}\n007\n",
        f"\ufeffUser ID\r\n 007 \r\n\r\n{LONG}",
        f'"007",a bot\n{LONG},another\n',
        f'[{{"id": "007", "action": "delete"}}, {{"id": "{LONG}", "action": "delete"}}]',
        f"name;user_id\nfirst;007\nsecond;{LONG}\n",
        f'{{"id": "007", "action": "delete"}}\n\n{{"id": {LONG}, "action": "delete", "reason": "suspended"}}\n'
        '{"id": "8", "action": "delete", "reason": "scrub_geo"}',
    ],
)
def test_lists_tables_and_compliance_results(tmp_path, text):
    for content in (text.encode(), gzip.compress(text.encode())):
        (tmp_path / "ids").write_bytes(content)
        assert read_ids(tmp_path / "ids").to_list() == ["007", LONG]


def test_parquet_gives_the_wanted_column(tmp_path):
    pl.DataFrame({"user_id": [1], "tweet_id": [2]}).write_parquet(tmp_path / "ids")
    assert [read_ids(tmp_path / "ids", column).item() for column in ("user_id", "message_id")] == ["1", "2"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1.23457E+18\n", "rounded"),
        ("12\n".encode("utf-16-le"), "UTF-16"),
        (b'name,user_id\n"open,1\nshut,2\n', "Line 2"),
        (b'{"id": "1", "text": "a tweet"}', "required field `action`"),
        (gzip.compress(b"1\n" * 99)[:-9], "cut off"),
    ],
)
def test_no_line_is_passed_over(tmp_path, content, cause):
    (tmp_path / "ids").write_bytes(content)
    with pytest.raises(CassimError, match=cause):
        read_ids(tmp_path / "ids")
