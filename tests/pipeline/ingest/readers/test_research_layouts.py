"""Clocks, and the layouts of published data sets as they are really found."""

import json
from datetime import UTC, datetime

import polars as pl
import pytest
from operating import QUICK, flags, simulation

import cassim
from cassim.pipeline.ingest.readers import source
from cassim.pipeline.ingest.reading import ingest

HOURS = "1,475094.000000 2,475094.500000 3,475120.000000\n4,475142.000000 2,475145.000000\n"


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "data" / name).write_text(text, encoding="utf-8")
        return tmp_path / "data"

    return write


def times(found):
    return [f"{at:%Y-%m-%d %H:%M}" for at in found.shares["shared_at"]]


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        (HOURS, "hours", ["2024-03-13 14:30", "2024-03-14 16:00", "2024-03-15 17:00"]),
        ("1 28505640, 2 28505645,\n", "minutes", ["2024-03-13 14:05"]),
        ("message,user,time\nm,a,19795\nm,b,19795.25\n", "days", ["2024-03-13 06:00"]),
        ("message,user,time\nm,a,2000\nm,b,2004\n", "years", ["2004-01-01 00:00"]),
        ("message,user,time\nm,a,2000\nm,b,2040\n", "seconds", ["1970-01-01 00:34"]),
        ("p\ta\t1710338400\t2\ta:0 a/b:2\n", "hours", ["2024-03-13 16:00"]),
        ("p\ta\t2000\t3\ta:0 a/b:1 a/c:9\n", "auto", ["2001-01-01 00:00", "2009-01-01 00:00"]),
        ("p\ta\t2000\t2\ta:0 a/b:366\n", "days", ["2001-01-01 00:00"]),
    ],
)
def test_numbers_count_their_unit(folder, text, unit, expected):
    assert times(ingest(folder({"a": text}), time_unit=unit)) == expected


@pytest.mark.parametrize(
    ("text", "unit", "cause"),
    [
        (HOURS, "auto", "all the times fall in 1970"),
        ("message,user,time\nm,a,475094\nm,b,475095\n", "auto", "all the times fall in 1970"),
        ("message,user,time\nm,a,0\nm,b,90000000\nn,b,0\nn,c,60\n", "auto", "look like delays"),
        ("message,user,time\nm,a,1710338400\nm,b,1710338700\n", "hours", "Read as hours, 2 of the times"),
        ("p\ta\t2000\t3\ta:0 a/b:365 a/c:730\n", "auto", "Read as years, 2 of the times"),
    ],
)
def test_an_implausible_clock_is_refused(cli, folder, tmp_path, text, unit, cause):
    said, _ = cli("ingest", folder({"a": text}), "--out", tmp_path / "out", *flags(time_unit=unit))
    assert cause in said and "time_unit" in said


def test_forecasts_inherit_the_unit_and_refuse_another(trained, tmp_path):
    made, hours = simulation(), pl.col(pl.Datetime).dt.epoch("s") / 3600
    live = cassim.Frames(made.posts.tail(1).with_columns(hours, message_id=pl.lit("new")))
    with pytest.raises(cassim.CassimError, match="time_unit"):
        cassim.predict(live, trained.out)
    frames = cassim.Frames(made.posts.with_columns(hours), made.shares.with_columns(hours))
    cassim.run(frames, tmp_path / "hours", time_unit="hours", **QUICK)
    posted = cassim.predict(live, tmp_path / "hours").posts["posted_at"].item()
    assert posted == made.posts["posted_at"].dt.truncate("1s")[-1]


def test_spaces_after_commas(folder):
    found = ingest(folder({"cascades.txt": "1 1710338400, 2 1710338700,  3 1710338940\n", "edges.txt": "2, 1\n"}))
    assert times(found) == ["2024-03-13 14:05", "2024-03-13 14:09"] and found.collection.follows == 1


def test_times_that_lost_their_decimal_point_are_refused(folder):
    text = "1 475094123456,2 47509525,3 475096123456\n4 475100123456,2 475101125,5 475102123456\n"
    with pytest.raises(cassim.CassimError, match="without its decimal point"):
        ingest(folder({"cascades.txt": text}))


def test_a_mention_is_no_retweet(folder):
    files = {"": "1332540000,1 1332540300,2 1332540600,3", "_men": "1332540300,2,1 1332540600,3,1"}
    files["_rt"] = "1332540600,3,2"
    found = ingest(folder({f"timeline_tag{kind}.anony.dat": f"cats {items}\n" for kind, items in files.items()}))
    assert found.shares.select("user_id", "parent_id").rows() == [("2", None), ("3", "2")]


@pytest.mark.parametrize(
    ("field", "names"),
    [
        ("Henry Ware, Jr.", ["Henry Ware, Jr."]),
        ("Al Day, III, J&uuml;rgen Ivy,Sri Rao", ["Al Day, III", "Jürgen Ivy", "Sri Rao"]),
        ("Ware, Henry;Bo Li", ["Ware, Henry", "Bo Li"]),
        ("Ware, Henry\n#o -", ["Ware, Henry"]),
    ],
)
def test_aminer_names(folder, field, names):
    found = ingest(folder({"a": f"#*A\n#@{field}\n#t2001\n#index1\n"}))
    assert [*found.posts["author_id"], *found.shares["user_id"]] == names


def papers(id_key="id", kind=str):
    def paper(number, year, authors, cited):
        written = [{"name": f"Author {each}", id_key: kind(each)} for each in authors]
        fields = {"title": f"Paper {number}", "authors": written, "year": year, "n_citation": 0}
        return {id_key: kind(number), **fields, "references": list(map(kind, cited))}

    return [paper(1, 2001, [7, 8], []), paper(2, 2003, [9], [1])]


def mongo_dump():
    text = ",\n".join(json.dumps(each, indent=4, separators=(", ", " : ")) for each in papers("_id"))
    return "[\n" + text.replace("2001", "NumberInt(2001)").replace("2003", "NumberInt(2003)") + "\n]\n"


RELEASES = {
    "10": "\n".join(json.dumps(each | {"authors": [it["id"] for it in each["authors"]]}) for each in papers()),
    "11": "\n".join(map(json.dumps, papers())),
    "12": "[\n" + "\n,".join(map(json.dumps, papers(kind=int))) + "\n]\n",
    "13": mongo_dump(),
    "14": "[\n" + ",\n".join(map(json.dumps, papers())) + "\n]\n",
    "on one line": json.dumps(papers()),
    "indented": json.dumps(papers(), indent=2),
}


@pytest.mark.parametrize("release", RELEASES)
def test_aminer_json(folder, release):
    found = ingest(folder({"dblp.json": RELEASES[release]}))
    assert found.posts.select("message_id", "author_id", "text").rows() == [
        ("1", "7", "Paper 1"),
        ("2", "9", "Paper 2"),
    ]
    assert found.shares.select("user_id", pl.col("shared_at").dt.year()).rows() == [("8", 2001), ("9", 2003)]
    assert found.collection.formats == ["aminer"] and found.rejected.is_empty() and not found.account.extra_columns
    assert found.user_details.collect()["name"].to_list() == ([] if release == "10" else [f"Author {n}" for n in "789"])


@pytest.mark.parametrize("release", ["12", "13", "14"])
def test_aminer_arrays_are_not_held_to_the_limit_of_a_document(folder, release, monkeypatch):
    monkeypatch.setattr(source, "MAX_LINE", 200)
    assert len(ingest(folder({"dblp.json": RELEASES[release]})).shares) == 2


def test_a_pheme_thread(folder):
    tweet = {"id_str": "20", "created_at": "Wed Mar 13 14:00:00 +0000 2024", "user": {"id_str": "1"}, "text": "Hi"}
    retweet = tweet | {"id_str": "21", "user": {"id_str": "2"}, "retweeted_status": tweet}
    files = {"source-tweets/20.json": json.dumps(tweet), "retweets.json": json.dumps(retweet)}
    files |= {"annotation.json": '{"is_rumour": "rumour", "links": []}', "structure.json": '{"20": {"22": []}}'}
    files |= {"urls.dat": "0a1b\thttp://t.co/a\thttp://example.org/a\n", "images.dat": "", "urls-content/0a1b": "<p>"}
    found = ingest(folder(files | {"who-follows-whom.dat": "2\t1\n"}))
    assert found.follows.collect().rows() == [("2", "1", None)] and len(found.shares) == 1


def test_ctcp(folder):
    forwards = "id,src,dst,cas,time\n0,a,a,p,0\n1,b,c,p,366\n2,a,b,p,1\n3,-1,x,h,5\n4,x,y,h,60\n"
    with pytest.raises(cassim.CassimError, match=r"aps\.csv are delays.*metadata"):
        ingest(folder({"aps.csv": forwards}))
    found = ingest(folder({"aps_metadata.csv": "casid,pub_time\np,2000-01-01\nh,1710338400\n"}))
    assert found.posts.select("author_id", "posted_at").rows() == [
        ("a", datetime(2000, 1, 1, tzinfo=UTC)),
        ("x", datetime(2024, 3, 13, 14, 0, 5, tzinfo=UTC)),
    ]
    assert times(found) == ["2024-03-13 14:01", "2000-01-02 00:00", "2001-01-01 00:00"]
    assert found.shares["parent_id"].to_list() == ["x", "a", "b"] and found.collection.skipped == {}


def test_ctcp_from_a_spreadsheet_with_decimal_commas(folder):
    forwards = "ID;SRC;DST;CAS;TIME\n0;a;b;p;60,5\n1;b;c;p;1.500\n"
    found = ingest(folder({"w.csv": forwards, "w_metadata.csv": "casid;pub_time\np;1710338400\n"}))
    assert times(found) == ["2024-03-13 14:01", "2024-03-13 14:25"]
