"""The rows of many small files are checked together, and each is still judged and named by its own file."""

import json

from cassim.pipeline.ingest.reading import ingest

RECENT, ANCIENT = "Mon Dec 02 14:00:00 +0000 2019", "Sat Dec 02 14:00:00 +0000 1989"


def write_tweets(path, *tweets):
    records = ({"id_str": own, "user": {"id_str": user}, "created_at": at, "text": "hi"} for own, user, at in tweets)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def test_faulty_rows_keep_their_files_and_lines(tmp_path):
    write_tweets(tmp_path / "a.json", ("1", "7", RECENT), ("2", None, RECENT))
    write_tweets(tmp_path / "b.json", ("3", "7", "soon"), ("4", "7", RECENT))
    write_tweets(tmp_path / "c.json", ("5", "7", RECENT), ("6", None, RECENT))
    found = ingest(tmp_path, max_rejected=1)
    assert found.posts["message_id"].to_list() == ["1", "4", "5"]
    faults = [("a.json", 2, "no author id"), ("b.json", 1, "no readable time"), ("c.json", 2, "no author id")]
    assert found.rejected.rows() == faults


def test_a_time_is_too_old_only_beside_those_of_its_own_file(tmp_path):
    write_tweets(tmp_path / "a.json", ("1", "7", ANCIENT))
    write_tweets(tmp_path / "b.json", ("2", "7", RECENT), ("3", "7", ANCIENT))
    write_tweets(tmp_path / "c.json", ("4", "7", RECENT))
    assert ingest(tmp_path, max_rejected=1).rejected.rows() == [("b.json", 2, "no readable time")]


def test_protected_tweets_are_left_out_of_tables_that_are_read_as_one(tmp_path):
    header = "status_id,user_id,created_at,text,retweet_status_id,protected\n"
    (tmp_path / "a.csv").write_text(f"{header}x1,x7,2019-12-02 14:00:00,hi,,FALSE\n")
    (tmp_path / "b.csv").write_text(f"{header}x2,x8,2019-12-02 14:01:00,hi,,TRUE\n")
    assert ingest(tmp_path).posts["message_id"].to_list() == ["1"]
