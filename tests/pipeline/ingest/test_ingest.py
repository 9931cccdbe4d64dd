import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.readers.paths import source_files
from cassim.pipeline.ingest.reading import ingest, ingest_frames
from cassim.pipeline.storage import store
from cassim.pipeline.tables import FOLLOWS, POSTS, REJECTED, SHARES

POST = pl.DataFrame({"message_id": ["m"], "author_id": ["a"], "posted_at": [datetime(2024, 1, 1)]})


def test_a_single_post_is_valid_live_data():
    found = ingest_frames(POST, None)
    schemas = found.posts.schema, found.shares.schema, found.follows.collect_schema(), found.rejected.schema
    assert schemas == (POSTS, SHARES, FOLLOWS, REJECTED)
    assert store.as_json(found.collection)["end"] == "2024-01-01T00:00:00+00:00"


def test_output_reads_back_to_the_same_tables(tmp_path):
    posts = POST.with_columns(text=pl.lit("RT @b: x &amp;amp; y"), captured=False, reported_shares=4)
    shares = pl.DataFrame({"message_id": "m", "user_id": ["b", "c"], "shared_at": "2024-01-02", "parent_id": "b"})
    found = ingest_frames(posts, shares, pl.DataFrame({"follower_id": [1], "followee_id": [2]}))
    for name in ("posts", "shares", "follows", "rejected"):
        getattr(found, name).lazy().sink_parquet(tmp_path / f"{name}.parquet")
    (tmp_path / ".cassim").touch()
    again = ingest(tmp_path)
    assert again.posts.equals(found.posts)
    assert again.shares.equals(found.shares)
    assert again.follows.collect().rows() == [("1", "2", None)]
    assert "Parquet SCAN" in again.follows.explain()


def test_source_files(tmp_path):
    for name in ("a.csv", "in/b.csv", ".hidden/c.csv", ".d.csv", "out/.cassim", "out/posts.parquet", "out/e.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def names(data):
        return [file.name for file in source_files(str(tmp_path / data))]

    assert names("") == names("**/*.csv") == names("*") == ["a.csv", "b.csv"]
    assert names("out") == ["posts.parquet"]
    with pytest.raises(CassimError, match="does not exist"):
        names("nothing*")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"timezone": "Mars"}, "not a time zone"),
        ({"date_order": "ymd"}, "not a date order"),
        ({"format": "xml"}, "not a format"),
        ({"columns": {"who": "user"}}, "names 'who'"),
        ({"as_of": datetime(2020, 1, 1)}, "No message is left"),
        ({"start": datetime(2030, 1, 1)}, "after the data's end"),
    ],
)
def test_bad_settings(tmp_path, settings, cause):
    POST.write_csv(tmp_path / "posts.csv")
    with pytest.raises(CassimError, match=cause):
        ingest(tmp_path, **settings)


def windows(posted, delays):
    rows = [(number, user, at + delay) for number, at in enumerate(posted) for user, delay in enumerate([0, *delays])]
    collection = ingest_frames(None, pl.DataFrame(rows, schema=["message", "user", "time"], orient="row")).collection
    return collection.observe, collection.horizon


def test_suggested_windows():
    start = int(datetime(2024, 1, 1, tzinfo=UTC).timestamp())
    delays = [61, 900, 2500, 3000, 7000, 9000, 20_000, 40_000, 70_000, 80_000]
    assert windows(start + np.arange(100) * 86400, delays) == ("1h", "1d")
    assert windows(start + np.arange(100) * 600, delays) == ("1h", "6h")  # a fifth of 39 hours
    assert windows(range(1980, 2010), [1, 1, 2, 3, 3, 4, 4]) == ("366d", "1464d")


def test_reading_loads_no_heavy_library():
    heavy = "{'torch', 'dagster', 'sklearn', 'scipy', 'numba', 'pyarrow', 'pandas'}"
    code = f"import sys, cassim.pipeline.ingest.reading; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_delays_given_as_times_are_refused():
    with pytest.raises(CassimError, match="Most shares are earlier than their posts"):
        ingest_frames(POST, pl.DataFrame({"message_id": "m", "user_id": ["b", "c"], "shared_at": [5, 60]}))
