"""The names of the input formats, apart from their readers so that `--help` need not load those."""

FORMATS = (
    "plain",
    "twitter-v1",
    "twitter-v2",
    "twarc-csv",
    "bluesky",
    "mastodon",
    "sina",
    "aminer",
    "twitter2012",
    "rumour-trees",
    "deephawkes",
    "mshgat",
    "forest",
    "aan",
)
