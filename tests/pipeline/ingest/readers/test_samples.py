"""The real samples, against counts made here by plain loops that share nothing with the readers."""

import ast
import csv
import html
import json
import re
from collections import defaultdict

import pytest

from cassim.model.errors import CassimError
from cassim.pipeline.ingest.reading import ingest


def adopters(found):
    """Each message's users, its author among them."""
    users = {message: {author} for message, author in found.posts.select("message_id", "author_id").rows()}
    for message, user in found.shares.select("message_id", "user_id").rows():
        assert user not in users[message]
        users[message].add(user)
    return users


def whole_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines() if line.endswith("}")]


def follow_chains(authors, targets):
    users = defaultdict(set)
    for tweet, author in authors.items():
        while tweet in targets:
            tweet = targets[tweet]
        if tweet in authors:
            users[tweet].add(author)
    return users


@pytest.mark.parametrize(
    "name",
    [
        "100-sample.jsonl",
        "extended_tweet_in_extended_mode.json",
        "get_retweets_count.json",
        "original_format_examples.json",
        "public_api_sample.json",
    ],
)
def test_twitter_v1(shared, tmp_path, name):
    path = tmp_path / name  # one sample is of a protected account, which would stay out
    path.write_bytes(
        re.sub(rb'"protected": ?true', b'"protected": false', (shared / "formats/twitter-v1" / name).read_bytes())
    )
    pending = json.loads(path.read_text()) if name.startswith("get") else whole_lines(path)
    authors, targets = {}, {}
    while pending:
        tweet = pending.pop()
        authors[tweet["id_str"]] = tweet["user"]["id_str"]
        if original := tweet.get("retweeted_status") or tweet.get("quoted_status"):
            targets[tweet["id_str"]] = original["id_str"]
            pending.append(original)
        elif "quoted_status_id_str" in tweet:
            targets[tweet["id_str"]] = tweet["quoted_status_id_str"]
    assert adopters(ingest(path)) == follow_chains(authors, targets)


@pytest.mark.parametrize("name", ["noflat.jsonl", "streaming_output_with_error.jsonl"])
def test_twitter_v2(shared, name):
    path = shared / "formats/twitter-v2" / name
    authors, targets = {}, {}
    for page in whole_lines(path):
        included = {tweet["id"]: tweet for tweet in page["includes"].get("tweets", [])}
        pending = list(page["data"]) if isinstance(page["data"], list) else [page["data"]]
        while pending:
            tweet = pending.pop()
            authors[tweet["id"]] = tweet["author_id"]
            kinds = {other["type"]: other["id"] for other in tweet.get("referenced_tweets", [])}
            if target := kinds.get("retweeted") or kinds.get("quoted"):
                targets[tweet["id"]] = target
                pending += [included[target]] if target in included else []
    assert adopters(ingest(path)) == follow_chains(authors, targets)


def test_flattening_changes_nothing(shared):
    flat, pages = (ingest(shared / f"formats/twitter-v2/{name}.jsonl") for name in ("flat", "noflat"))
    assert flat.posts.equals(pages.posts)
    assert flat.shares.equals(pages.shares)


def test_edits_are_one_message(shared):
    first = "1576994746135764992"
    assert adopters(ingest(shared / "formats/twitter-v2/edited.jsonl")) == {first: {"337119125"}}
    for name in ("twitter-v2/*edit*.jsonl", "twitter-v2/quoted_edit.jsonl", "twarc-csv/quoted_edit.csv"):
        assert adopters(ingest(shared / "formats" / name)) == {first: {"337119125", "1494167419413094401"}}


def test_twarc_csv(shared):
    path = shared / "formats/twarc-csv/noflat.csv"
    authors, targets = {}, {}
    for row in csv.DictReader(path.read_text().splitlines()):
        authors[row["id"]] = row["author_id"]
        for kind in ("quoted", "retweeted"):
            if target := row[f"referenced_tweets.{kind}.id"]:
                targets[row["id"]], authors[target] = target, row[f"{kind}_user_id"]
    found = ingest(path)
    assert adopters(found) == follow_chains(authors, targets)
    both = found.posts.join(ingest(shared / "formats/twitter-v2/noflat.jsonl").posts, on="message_id")
    assert len(both) > 70
    assert both["posted_at"].equals(both["posted_at_right"])  # Snowflake times against the API's own


def test_bluesky(shared):
    path = shared / "formats/bluesky/jetstream.jsonl"
    users, follows = defaultdict(set), set()
    for event in whole_lines(path):
        commit = event.get("commit", {})
        kind = commit.get("operation"), commit.get("collection")
        if kind == ("create", "app.bsky.feed.post"):
            users[f"at://{event['did']}/app.bsky.feed.post/{commit['rkey']}"].add(event["did"])
        elif kind == ("create", "app.bsky.feed.repost"):
            uri = commit["record"]["subject"]["uri"]
            users[uri] |= {event["did"], uri.split("/")[2]}
        elif kind == ("create", "app.bsky.graph.follow"):
            follows.add((event["did"], commit["record"]["subject"]))
    found = ingest(path)
    assert adopters(found) == users
    assert set(found.follows.drop("followed_at").collect().rows()) == follows


def test_mastodon(shared):
    found = ingest(shared / "formats/mastodon")
    assert found.posts.select("author_id", "text").rows() == [("mastodonpy_test@localhost:3000", "Toot!")]
    assert found.collection.skipped == {"share by the author": 1}


def test_rumour_trees(shared):
    users = {}
    for path in (shared / "formats/rumour-trees/tree").iterdir():
        users[path.stem] = {ast.literal_eval(line.split("->")[1])[0] for line in path.read_text().splitlines()}
    found = ingest(shared / "formats/rumour-trees")
    assert adopters(found) == users
    assert found.posts["text"].count() == 31
    assert not found.posts["text"].str.contains("URL").any()


def test_deephawkes(shared):
    path = shared / "formats/deephawkes/dataset.txt"
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    assert adopters(ingest(path)) == {row[0]: set(re.findall(r"(\d+):", row[4])) for row in rows}


@pytest.mark.parametrize(("name", "user", "follows"), [("mshgat", r"(\d+) ", 35624), ("forest", r"(\d+),", 0)])
def test_sequences(shared, name, user, follows):
    users = {
        f"{path.stem}:{number}": set(re.findall(user, line))
        for path in (shared / "formats" / name).glob("cascade*")
        for number, line in enumerate(path.read_text().splitlines(), 1)
    }
    found = ingest(shared / "formats" / name)
    assert adopters(found) == users
    assert found.collection.follows == follows


def test_aan(shared):
    text = (shared / "formats/aan/acl-metadata.txt").read_text("cp1252", "replace")
    form = r"id = \{(.*)\}\s+author = \{(.*)\}\s+title = .*\s+venue = .*\s+year = \{(\d+)\}"
    papers = {paper: (names, year) for paper, names, year in re.findall(form, text) if names.strip()}
    cited = {paper: [names] for paper, (names, _) in papers.items()}
    for line in (shared / "formats/aan/acl.txt").read_text().splitlines():
        citing, paper = line.split(" , ")
        if citing in papers and paper in papers and papers[citing][1] >= papers[paper][1]:
            cited[paper].append(papers[citing][0])
    users = adopters(ingest(shared / "formats/aan"))
    assert users.keys() == papers.keys()
    whole = {paper: ";".join(lists) for paper, lists in cited.items() if ";; " not in "".join(lists)}
    assert len(whole) > 15_000  # the others may hold names torn in two, which the reader joins
    for paper, names in whole.items():
        assert users[paper] == {" ".join(name.split()) for name in html.unescape(names).split(";")} - {""}
    assert "Ó Séaghdha, Diarmuid" in set().union(*users.values())


@pytest.mark.parametrize(
    "name",
    ["twitter-v1/limit.json", "twitter-v1/status-deletion.json", "twitter-v2/empty.json", "twitter-v2/users.jsonl"],
)
def test_files_without_cascades(shared, name):
    with pytest.raises(CassimError, match=r"no cascades|is empty"):
        ingest(shared / "formats" / name)


@pytest.mark.parametrize("name", ["aan", "android", "christianity", "twitter1516", "twitter2010"])
def test_curated_data_is_found_sound(shared, name):
    found = ingest(shared / "challenges" / name / "past")
    collection = found.collection
    assert (collection.outages, collection.skipped) == ((), {})
    assert collection.start.isoformat() == found.posts["posted_at"].min().isoformat()
    assert (
        collection.end.isoformat() == max(found.posts["posted_at"].max(), found.shares["shared_at"].max()).isoformat()
    )
