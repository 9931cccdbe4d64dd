"""Handles, names, links and extra columns: kept, shown, and gone again."""

import json
import shutil

import polars as pl
import pytest
from operating import QUICK, quick, simulation, train, write_frames
from searching import traces

import cassim
from cassim.pipeline.ingest.reading import ingest
from cassim.pipeline.serving.served import served_version

MADE = simulation()
USER, OTHER = MADE.posts["author_id"].value_counts().sort("count", "author_id")["author_id"].gather([-1, -2])


def handle(user):
    return "Hx" + user + "x"


def about(user):
    """All that the data says of a user. Each of these holds the id, but not as a word."""
    return [handle(user), handle(user).lower(), "Name" + user + "x", "Town" + user + "x"]


def described():
    author, user = pl.col("author_id"), pl.col("user_id")
    posts = MADE.posts.with_columns(
        link="https://example.org/" + handle(author) + "/" + pl.col("message_id"),
        addressed=pl.format("to @{}!", handle(pl.lit(USER))),
        likes=12,
    )
    shares = MADE.shares.with_columns(client="Town" + user + "x", seen_via=pl.concat_list(pl.lit(USER)))
    users = pl.DataFrame({"user_id": MADE.user_ids}).with_columns(
        handle=handle(user), name="Name" + user + "x", town="Town" + user + "x", friend=pl.lit(about(USER)[2])
    )
    return cassim.Frames(posts, shares, MADE.follows.collect(), users)


def live(frames):
    posts = frames.posts.filter(pl.col("author_id").is_in([USER, OTHER]))
    return cassim.Frames(posts.with_columns(message_id="new" + pl.col("message_id")))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("details")
    write_frames(described(), folder / "data")
    train(quick(folder))
    return folder


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished / "out", tmp_path / "out")


def test_extra_columns_are_stored_named_and_read_again(cli, out, tmp_path):
    status, said = cli("ingest", out, "--out", tmp_path / "again")
    assert status == 0 and all(line in said for line in ("posts: addressed, likes", "user_details: town, friend"))
    for table, extra in (("posts", "likes"), ("shares", "client"), ("user_details", "town")):
        first, again = (pl.read_parquet(folder / f"{table}.parquet") for folder in (out, tmp_path / "again"))
        assert first.equals(again) and first[extra].null_count() == 0


def test_forecasts_show_names_and_take_handles(out):
    predictor, drafts = cassim.Predictor(out), live(described())
    by_id = predictor.predict(drafts, age="1h", audience=[OTHER], add_adopters=[USER])
    by_handle = predictor.predict(drafts, age="1h", audience=["@" + handle(OTHER)], add_adopters=[about(USER)[1]])
    assert by_handle.sizes.equals(by_id.sizes) and by_id.sizes["audience_observed"].sum() > 0
    sizes, adopters = by_id.sizes, by_id.adopters
    assert (sizes["author_handle"] == handle(sizes["author_id"])).all(ignore_nulls=False)
    assert sizes["link"].str.starts_with("https://example.org/Hx").all(ignore_nulls=False)
    assert (adopters["name"] == "Name" + adopters["user_id"] + "x").all(ignore_nulls=False)

    renamed = drafts._replace(users=pl.DataFrame({"user_id": [USER], "handle": ["fresh"]}))
    sizes = predictor.predict(renamed, age="1h").sizes.filter(author_id=USER)
    assert sizes.select("author_handle", "author_name").row(0) == ("fresh", about(USER)[2])
    stored = predictor.predict(cassim.Frames(shares=MADE.shares.head(1))).sizes
    assert stored["link"].item().endswith(MADE.shares["message_id"][0])


@pytest.mark.parametrize("pseudonymise", [False, True])
def test_users_are_excluded_by_handle_also_where_live_data_has_none(tmp_path, pseudonymise):
    (tmp_path / "bots").write_text(f"@{handle(USER)}\n")
    cassim.run(described(), tmp_path / "out", exclude_users=tmp_path / "bots", pseudonymise=pseudonymise, **QUICK)
    user, other = cassim.pseudonyms([USER, OTHER]) if pseudonymise else (USER, OTHER)
    assert user not in served_version(tmp_path / "out").user_ids
    drafts = live(described())
    assert set(cassim.predict(drafts, tmp_path / "out", age="1h").sizes["author_id"]) == {other}
    (tmp_path / "bots").write_text(handle(OTHER))
    found = cassim.predict(drafts, tmp_path / "out", age="1h", exclude_users=str(tmp_path / "bots"))
    assert set(found.sizes["author_id"]) == {user}

    found.write(tmp_path / "out/forecasts")
    if pseudonymise:
        assert traces(tmp_path / "out", "example.org/", *about(OTHER), OTHER) == []
    assert cassim.forget(tmp_path / "out", users=[handle(USER), handle(OTHER)]).users == 2
    assert traces(tmp_path / "out", user, other, *about(USER), *about(OTHER)) == []


def test_forgetting_leaves_no_trace_then_or_after_the_next_run(finished, out):
    cassim.predict(live(described()), out, age="1h", explain=1).write(out / "forecasts")
    assert {"forecasts/forecast.html", "user_details.parquet"} < set(traces(out, *about(USER)))
    assert cassim.forget(out, users="@" + handle(USER)).users == 1
    assert traces(out, USER, *about(USER)) == [] and "forecasts/forecast.html" in traces(out, handle(OTHER))
    assert pl.read_parquet(out / "posts.parquet")["likes"].null_count() == 0
    train(quick(finished, out=str(out)))
    assert traces(out, USER, *about(USER)) == []


def test_a_copied_version_and_forecasts_know_handles(out, tmp_path):
    cassim.predict(live(described()), out, age="1h").write(tmp_path / "forecasts")
    for folder in (served_version(out).folder, tmp_path / "forecasts"):
        assert cassim.forget(folder, users=handle(USER)).users == 1 and traces(folder, USER, *about(USER)) == []


def test_a_late_notice_takes_the_details_too(cli, finished, out, tmp_path):
    data = shutil.copytree(finished / "data", tmp_path / "data")
    (data / "notices.jsonl").write_text(json.dumps({"user_delete": {"id": USER}}))
    assert cli("ingest", data, "--out", out)[0] == 0
    assert traces(out, USER, *about(USER)) == []


def test_a_short_id_is_not_taken_for_a_count(cli, tmp_path):
    rows = "message_id,user_id,shared_at,likes,reply_to\nm,1,2024-03-13,5,\nm,2,2024-03-14,3,3\nm,3,2024-03-15,1,\n"
    (tmp_path / "shares.csv").write_text(rows)
    assert cli("ingest", tmp_path / "shares.csv", "--out", tmp_path / "out")[0] == 0
    cassim.forget(tmp_path / "out", users="3")
    shares = pl.read_parquet(tmp_path / "out/shares.parquet")
    assert shares.select("user_id", pl.col("likes").cast(int), "reply_to").rows() == [("2", 3, None)]


def test_only_web_links_are_kept(tmp_path, caplog):
    links = ["HTTPS://example.org/a", "javascript:alert(1)", "data:text/html,https://a", "//example.org"]
    MADE.posts.head(4).with_columns(link=pl.Series(links)).write_parquet(tmp_path / "posts.parquet")
    assert ingest(tmp_path).posts["link"].to_list() == [links[0], None, None, None]
    assert "not http or https: 3" in caplog.text
