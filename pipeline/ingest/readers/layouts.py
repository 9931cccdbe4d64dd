"""Every kind of file that can be read: its format, how to recognise it, and its reader."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cassim.pipeline.ingest.readers import (
    aminer_json,
    bluesky,
    bluesky_views,
    ctcp,
    deephawkes,
    mastodon,
    papers,
    plain,
    rumour_trees,
    sequences,
    sina,
    snscrape,
    telegram,
    twitter2012,
    twitter_graphql,
    twitter_v1,
    twitter_v2,
)
from cassim.pipeline.ingest.readers.delimited import find_header
from cassim.pipeline.ingest.readers.parsed import Parsed
from cassim.pipeline.ingest.readers.source import Source

Records = list[dict[str, Any]]  # a JSON file's first objects
RecordTest = Callable[[dict[str, Any]], bool]
Test = Callable[[Source, Records], bool]


@dataclass(frozen=True)
class Layout:
    format: str
    recognises: Test
    read: Callable[[Source, Parsed], None]
    companion: bool = False  # edges or texts, read beside cascades of any format


def _objects(matches: RecordTest, misreads: RecordTest = lambda _: False) -> Test:
    """A reader claims a file only if it knows some record, and would get none of them wrong."""
    return lambda _, records: any(map(matches, records)) and not any(map(misreads, records))


def _lines(pattern: re.Pattern[str], share: float = 0.5) -> Test:
    """Enough of the first lines match, so that a manual with an example in it is not taken for data."""
    return lambda source, _: sum(bool(pattern.match(line)) for line in source.head) >= share * len(source.head)


def _named(stem: str, first_line: str) -> Test:
    """For files of bare numbers or texts, whose content does not say what they mean."""
    return lambda source, _: source.stem == stem and bool(re.match(first_line, source.head[0]))


TELEGRAM = Layout("telegram", lambda source, _: telegram.recognises(source), telegram.read)
AMINER_JSON = Layout("aminer", lambda source, _: aminer_json.recognises(source), aminer_json.read)
JSON_LAYOUTS = (
    Layout("twitter-v1", _objects(twitter_v1.matches, twitter_v1.misreads), twitter_v1.read),
    Layout("twitter-v2", _objects(twitter_v2.matches, twitter_v2.misreads), twitter_v2.read),
    Layout("twitter-v2", _objects(twitter_v2.matches_includes), twitter_v2.read_includes),
    Layout("twitter-v2", _objects(twitter_v2.matches_errors), twitter_v2.read_errors),
    Layout("snscrape", _objects(snscrape.matches), snscrape.read),
    Layout("bluesky", _objects(bluesky.matches), bluesky.read),
    Layout("bluesky", _objects(bluesky_views.matches), bluesky_views.read),
    Layout("mastodon", _objects(mastodon.matches, mastodon.misreads), mastodon.read),
    Layout("twitter-graphql", _objects(twitter_graphql.matches), twitter_graphql.read),
)
LAYOUTS = (
    *JSON_LAYOUTS,
    Layout("mastodon", lambda source, _: mastodon.is_event_stream(source), mastodon.read_event_stream),
    Layout("rumour-trees", _lines(rumour_trees.EDGE), rumour_trees.read_tree),
    Layout("rumour-trees", _named("source_tweets", r"\d+\t"), rumour_trees.read_texts, companion=True),
    Layout("deephawkes", _lines(deephawkes.LINE), deephawkes.read),
    Layout("twitter2012", _lines(twitter2012.LINE), twitter2012.read_timeline),
    Layout("twitter2012", _named("follower_gcc", r"\d+\s+\d+$"), twitter2012.read_friends, companion=True),
    Layout("mshgat", _lines(sequences.MSHGAT_LINE), sequences.read_mshgat),
    Layout("forest", _lines(sequences.FOREST_LINE), sequences.read_forest),
    Layout("mshgat", _named("edges", r"\S*\d\S*[\s,]+\S*\d\S*$"), sequences.read_edges, companion=True),
    Layout("twitter-v1", _named("who-follows-whom", r"\d+\s+\d+$"), sequences.read_edges, companion=True),  # PHEME
    Layout("ctcp", lambda source, _: bool(find_header(source, ctcp.is_header)), ctcp.read),
    Layout("sina", _lines(sina.POST, 0.3), sina.read_cascades),
    Layout("sina", _named("root_content", r"\d+$"), sina.read_texts, companion=True),
    Layout("sina", _named("weibo_network", r"\d+\s+\d+"), sina.read_network, companion=True),
    Layout("aan", _lines(papers.AAN_FIELD), papers.read_aan_papers),
    Layout("aan", _lines(papers.AAN_CITATION), papers.read_aan_citations),
    Layout("aminer", _lines(papers.AMINER_FIELD), papers.read_aminer),
    TELEGRAM,
)
PLAIN = Layout("plain", lambda *_: True, plain.read)
