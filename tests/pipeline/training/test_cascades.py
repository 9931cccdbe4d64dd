import polars as pl
import pytest
from handmade import tables

from cassim.model.errors import CassimError
from cassim.pipeline.tables import positions
from cassim.pipeline.training.cascades import index_cascades, list_users

CASCADES = {"m": [("c", 0), ("a", 5, "c"), ("d", 7, "a"), ("b", 5)], "n": [("a", 10)]}


def indexed(follows=(), connected_only=False, cascades=CASCADES):
    found = tables(cascades, follows)
    users = list_users(found.posts, found.shares, found.follows)
    return index_cascades(found.posts, found.shares, found.follows, users, connected_only=connected_only)


def test_cascades_are_integers_in_order_with_the_author_first():
    minute = 60_000_000
    assert indexed().rows() == [
        (0, 2, 0, -1),
        (0, 0, 5 * minute, 0),
        (0, 1, 5 * minute, -1),
        (0, 3, 7 * minute, 1),
        (1, 0, 0, -1),
    ]


def test_the_papers_filter_drops_sharers_outside_the_largest_component():
    kept = indexed([("b", "c"), ("d", "c"), ("a", "z")], connected_only=True).filter(message=0)
    assert kept.select("user", "parent").rows() == [(2, -1), (1, -1), (3, -1)]


def test_data_without_shares_is_refused():
    with pytest.raises(CassimError, match="ever shared"):
        indexed(cascades={"m": [("a", 0)]})


def test_positions_in_a_sorted_index():
    assert positions(pl.Series(["b", "a", "zz", "d", "é"]), pl.Series(["b", "d", "é"])).tolist() == [0, -1, -1, 1, 2]
