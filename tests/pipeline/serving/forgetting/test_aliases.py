import json

import polars as pl
import pytest
from operating import contents
from searching import traces

import cassim
from cassim.pipeline.ingest.privacy.forgotten import Removal
from cassim.pipeline.ingest.privacy.ids import as_ids
from cassim.pipeline.serving.forgetting.withdraw import withdraw


def tweet(number, user, handle, **more):
    at, account = f"Wed Mar 13 14:{number}:00 +0000 2024", {"id_str": user, "screen_name": handle}
    return {"id_str": str(number), "created_at": at, "user": account, "text": f"text {number}", **more}


def toot(local, name, server, **more):
    account = {"id": f"account-{local}", "acct": name, "url": f"https://{server}/@{name}"}
    status = {"id": local, "uri": f"https://{server}/{name}/{local}", "created_at": "2024-03-13T14:00:00Z"}
    return status | {"account": account, "content": "hello", **more}


TWEETS = [
    tweet(20, "1", "Alice"),
    tweet(25, "1", "Alice", edit_history={"edit_tweet_ids": ["20", "25"]}),
    tweet(30, "1", "Alice"),
    tweet(40, "2", "Robert"),
    tweet(45, "4", "Dana", retweeted_status=tweet(40, "2", "Robert")),
]


@pytest.fixture
def ingested(cli, tmp_path):
    def ingest(records, *flags):
        (tmp_path / "data").write_text("".join(json.dumps(each) + "\n" for each in records))
        assert cli("ingest", tmp_path / "data", "--out", tmp_path / "out", *flags)[0] == 0
        return tmp_path / "out"

    return ingest


def texts(out):
    return pl.read_parquet(out / "posts.parquet")["text"].to_list()


@pytest.mark.parametrize("flags", [[], ["--pseudonymise"]])
def test_edits_and_handles_are_known_and_strangers_named(ingested, capsys, flags):
    out = ingested(TWEETS, *flags)
    assert traces(out, "Alice", "alice") == (
        [] if flags else ["aliases.parquet", "posts.parquet", "user_details.parquet"]
    )
    assert cassim.forget(out, messages=25).messages == 1 and texts(out) == ["text 30", "text 40"]

    found = cassim.forget(out, users=["@ALICE", "@2", "@Carol"], messages="99")
    assert (found.users, found.unmatched) == (1, ["@2", "@Carol", "99"])
    said = capsys.readouterr().err
    assert "'@2', '@Carol'" in said and "'99'" in said and traces(out, "Alice", "alice") == []
    assert texts(out) == ["text 40"] and len(pl.read_parquet(out / "aliases.parquet")) == 2

    ingested([*TWEETS, tweet(50, "3", "carol")], *flags)
    assert texts(out) == ["text 40"] and len(pl.read_parquet(out / "aliases.parquet")) == 2


def test_local_ids_are_known_and_an_ambiguous_name_is_refused(ingested):
    first = toot("7", "ann", "one.example")
    boosts = [toot(local, name, "one.example", reblog=first) for local, name in (("8", "bea"), ("9", "cyd"))]
    out = ingested([first, *boosts, toot("5", "ann", "two.example")])
    before = contents(out)
    with pytest.raises(cassim.CassimError, match=r"each of ann@one\.example, ann@two\.example"):
        cassim.forget(out, users="@ann")
    assert contents(out) == before

    assert cassim.forget(out, messages="8").shares == 1 and traces(out, "/bea/8") == []
    assert cassim.forget(out, users="account-9").users == 1 and traces(out, "cyd") == []
    assert cassim.forget(out, users="@Ann@two.example").users == 1 and traces(out, "two.example") == []
    assert pl.read_parquet(out / "posts.parquet")["author_id"].to_list() == ["ann@one.example"]


def test_a_notice_may_name_an_alias_that_only_the_folder_knows(ingested):
    out = ingested(TWEETS)
    assert withdraw(out, Removal(as_ids([]), as_ids("25"))) and texts(out) == ["text 30", "text 40"]


def test_a_table_is_not_taken_for_ids(ingested):
    with pytest.raises(cassim.CassimError, match="the one column"):
        cassim.forget(ingested(TWEETS), users=pl.DataFrame({"0": ["1"]}))
