"""Files as people save them: other encodings, workbooks, archives, many small files, no header, other frames."""

import io
import json
import tarfile
import zipfile
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
import xlsxwriter

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.clean import NO_POST
from cassim.pipeline.ingest.frames import Frames, save_frames
from cassim.pipeline.ingest.privacy.filter import PrivacyFilter
from cassim.pipeline.ingest.privacy.pseudonyms import Key
from cassim.pipeline.ingest.reading import ingest, ingest_frames
from cassim.pipeline.settings import Settings

T = 1710338400
POSTS = f"message_id,author_id,posted_at,text\nm,José,{T},“Café” for €5\n"
SHARES = f"message_id,user_id,shared_at\nm,b,{T + 60}\n"
EVENTS = [("m", "José", "“Café” for €5")], [("m", "b", T + 60)]


def events(found):
    shares = found.shares.select("message_id", "user_id", pl.col("shared_at").dt.epoch("s"))
    return found.posts.select("message_id", "author_id", "text").rows(), shares.rows()


@pytest.fixture
def folder(tmp_path):
    def folder(files):
        for name, content in files.items():
            (path := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "data"

    return folder


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            member, data = tarfile.TarInfo(name), content.encode() if isinstance(content, str) else content
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(saved := io.BytesIO(), {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return saved.getvalue()


@pytest.mark.parametrize(("mark", "encoding"), [("", "cp1252"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")])
def test_encodings(folder, mark, encoding):
    late = POSTS.replace("\n", "\r\n" * 5000, 1)
    files = {"posts.csv": late, "shares.txt": SHARES.replace(",", "\t")}
    assert events(ingest(folder({name: (mark + text).encode(encoding) for name, text in files.items()}))) == EVENTS


def test_json_in_utf16(folder):
    lines = pl.read_csv(POSTS.encode()).write_ndjson().encode("utf-16")
    assert events(ingest(folder({"posts.jsonl": lines, "shares.csv": SHARES}))) == EVENTS


def test_the_sheets_of_a_workbook(folder):
    posts = [[], ["Title"], ["id", "author", "time", "text"], ["m", "José", datetime(2024, 3, 13, 14), EVENTS[0][0][2]]]
    shares = [[], ["message", "user", "time"], ["m", "b", T + 60], ["m", 7, "soon"]]
    found = ingest(folder({"book.xlsx": workbook(Posts=posts, Sheet2=shares, Empty=[])}))
    assert events(found) == EVENTS
    assert found.posts["posted_at"].item() == datetime(2024, 3, 13, 14, tzinfo=UTC)
    assert found.rejected.rows() == [("book.xlsx/Sheet2", 4, "no readable shared_at")]


def test_ids_that_a_workbook_has_rounded_are_refused(folder):
    as_text = workbook(a=[["message", "user", "time"], [str(2**60), "b", T]], empty=[])
    assert ingest(folder({"book.xlsx": as_text})).posts["message_id"].item() == str(2**60)
    with pytest.raises(CassimError, match="rounded"):
        ingest(folder({"book.xlsx": workbook(a=[["message", "user", "time"], [1767913502929850983, "b", T]])}))


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_archives_are_read_like_folders_and_nothing_escapes(folder, tmp_path, pack):
    pl.DataFrame({"follower": "b", "followee": "José"}).write_parquet(follows := io.BytesIO())
    members = {"../posts.csv": POSTS, f"{tmp_path}/shares.csv": SHARES, "a/follows.parquet": follows.getvalue()}
    found = ingest(folder({"all": pack(members | {"__MACOSX/._posts.csv": "\0" * 9, "README.md": "Hello"})}))
    assert events(found) == EVENTS
    assert (found.follows.collect().rows(), found.account.ignored_files) == ([("b", "José", None)], ["all/README.md"])
    assert [path.name for path in tmp_path.rglob("*")] == ["data", "all"]


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_archives_that_are_cut_off_nested_or_too_large(folder, monkeypatch, pack):
    whole = pack({"posts.csv": POSTS, "shares.csv": SHARES})
    for content, cause in (
        (whole[:-30], "cut.off"),
        (pack({"inner": whole}), "archive within"),
        (pack({}), "empty|not"),
    ):
        with pytest.raises(CassimError, match=cause):
            ingest(folder({"all": content}))
    monkeypatch.setattr("cassim.pipeline.ingest.readers.archives.MAX_UNPACKED", len(POSTS.encode()) + 1)
    with pytest.raises(CassimError, match="unpacks to over the limit"):
        ingest(folder({"all": whole}))


def test_small_files_keep_their_own_names_and_lines(folder):
    header = "message,user,time,note\n"
    parts = {
        "a.csv": f'{header}m,a,{T + 1},"two\nlines"\nm,b,soon,\n',
        "b.csv": header,
        "c.csv": f"{header}other,c,{T + 2},\nm,d,{T + 3},",
        "d.csv": f"{header}m,e,{T + 4},\nm,f,17103",
        "e.csv": f"{header}m,g,{T + 5},,more\n",
    }
    found = ingest(folder(parts | {"posts.csv": POSTS}), max_rejected=0.5)
    assert found.shares["user_id"].to_list() == ["a", "d", "e"]
    assert found.rejected.rows() == [
        ("a.csv", 4, "no readable shared_at"),
        ("c.csv", 2, NO_POST),
        ("d.csv", 3, "cut-off row"),
        ("e.csv", 2, "more cells than the header has"),
    ]
    with pytest.raises(CassimError, match=r"^3 of 7 rows cannot be read"):
        ingest(folder({}))


@pytest.mark.parametrize("separator", ",\t ")
def test_a_table_without_a_header(folder, separator):
    path = folder({"votes": f"\ufeff{T},1,3\n{T + 60},2,3\n".replace(",", separator)})
    with pytest.raises(CassimError, match=r"has no header .* by position"):
        ingest(path)
    found = ingest(path, columns={"shared_at": "#1", "user_id": "#2", "message_id": "#3"})
    assert events(found) == ([("3", "1", None)], [("3", "2", T + 60)])


def test_a_cascade_to_a_file(folder, caplog):
    cascade = f"user,time\na,{T}\nb,{T + 60}\n"
    path = folder({"x/Story.1.csv": cascade, "x/Story.2.csv": cascade})
    assert ingest(path).shares["message_id"].to_list() == ["Story.1", "Story.2"]
    assert "no column of message ids" in caplog.text
    with pytest.raises(CassimError, match="the same name"):
        ingest(folder({"y/Story.1.csv": cascade}))
    assert ingest(path, columns={"message_id": "@folder"}).shares["message_id"].to_list() == ["x", "y"]
    with pytest.raises(CassimError, match="message_id=@file"):
        ingest(folder({"z.csv": f"story,user,time\n1,a,{T}\n"}) / "z.csv")


def test_a_forced_format_holds_in_a_folder(folder):
    odd = "".join(f"no cascade, line {number}\n" for number in range(3))
    path = folder({"cascades.txt": f"{odd}1 {T},2 {T + 60},\n", "follows.csv": "follower,followee\n2,1\n"})
    found = ingest(path, format="mshgat", max_rejected=1)
    assert (len(found.shares), len(found.follows.collect())) == (1, 1)


@pytest.mark.parametrize("write", ["write_ndjson", "write_parquet"])
def test_dotted_paths(tmp_path, write):
    rows = [{"post": {"id": "m"}, "user": {"key": {"id": user}}, "time": at} for user, at in (("a", T), ("b", T + 60))]
    getattr(pl.DataFrame(rows).rename({"user": "by"}), write)(tmp_path / "a")
    found = ingest(tmp_path, columns={"message_id": "post.id", "user_id": "by.key.id"})
    assert events(found) == ([("m", "a", None)], EVENTS[1])


def test_extra_columns_and_users_are_kept(folder):
    users = [{"user_id": "b", "screen_name": "@bob", "followers_count": "1,200", "tags": ["x"]}]
    shares = f"message_id,user_id,shared_at,line,file,^a.*$\nm,b,{T + 60},007,x,y\n"
    found = ingest(folder({"posts.csv": POSTS, "shares.csv": shares, "users.json": json.dumps(users)}))
    assert found.shares.row(0, named=True).items() >= {"line_given": "007", "file_given": "x"}.items()
    assert found.user_details.collect().rows() == [("b", "bob", None, 1200, None, '["x"]')]


@pytest.mark.parametrize("convert", ["to_pandas", "to_arrow"])
def test_pandas_and_arrow(convert):
    tables = (getattr(pl.read_csv(text.encode()), convert)() for text in (POSTS, SHARES))
    assert events(ingest_frames(*tables)) == EVENTS


def test_saved_frames_of_statuses_and_users_hold_no_real_id(tmp_path):
    statuses = pl.DataFrame({"id": ["first", "second"], "user": ["ann", "bob"], "time": [T, T + 60]})
    statuses = statuses.with_columns(repost_of=pl.Series([None, "first"]), note=pl.lit("by ann"))
    frames = Frames(statuses, users=pl.DataFrame({"id": "ann", "username": "annie", "town": "Ghent"}))
    save_frames(frames, tmp_path, PrivacyFilter(), {})
    found = ingest(tmp_path)
    assert (found.shares["note"].item(), found.user_details.collect()["town"].item()) == ("by ann", "Ghent")
    save_frames(frames, tmp_path, PrivacyFilter(key=Key(b"secret")), {})
    stored = "".join(pl.read_parquet(path).write_csv() for path in tmp_path.glob("*.parquet"))
    assert [word for word in ("first", "ann", "bob", "Ghent") if word in stored] == []
    assert len(ingest(tmp_path).shares) == 1


def test_timedeltas_are_durations():
    settings = Settings(observe=timedelta(minutes=90), horizon=timedelta(weeks=1), settle=timedelta(seconds=3601))
    assert (settings.observe, settings.horizon, settings.settle) == ("90m", "7d", "3601s")


@pytest.mark.parametrize(("text", "encoding"), [("Привет, как дела", "cp1251"), ("今天天气很好我们出去玩", "gb18030")])
def test_the_code_page_of_another_script_is_refused_and_not_garbled(tmp_path, text, encoding):
    rows = "".join(f"m{day};a;2024-03-0{day};{text}\n" for day in range(1, 9))
    (tmp_path / "posts.csv").write_text(f"message_id;author_id;posted_at;text\n{rows}", encoding=encoding)
    with pytest.raises(CassimError, match="UTF-8"):
        ingest(tmp_path)
