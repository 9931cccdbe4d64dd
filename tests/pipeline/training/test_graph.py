from dataclasses import replace

import polars as pl
from handmade import minute, tables
from operating import plan_of

from cassim.model.data.graph import known_edges
from cassim.pipeline.training.cascades import index_cascades, list_users
from cassim.pipeline.training.graph import build_social_graph, graph_arrays
from cassim.pipeline.training.protocols import FOLDS

CASCADES = {
    "m": [("a", 0), ("b", 1), ("c", 2, "b")],
    "n": [("a", 10), ("b", 11), ("d", 12)],
    "o": [("d", 20), ("a", 21), ("b", 22)],
}


def social_graph(follows=(), protocol="time", graph="auto"):
    found = tables(CASCADES, follows)
    users = list_users(found.posts, found.shares, found.follows)
    cascades = index_cascades(found.posts, found.shares, found.follows, users, connected_only=False)
    splits, plan = pl.DataFrame({"fold": [0, 1, FOLDS]}), plan_of(protocol)
    inputs = (found.posts, found.follows, users, cascades, splits, plan, replace(found.collection, simulated=False))
    return build_social_graph(*inputs, graph=graph, graph_date=None)


def edges(graph):
    return [("abcd"[follower], "abcd"[followee], known_at) for follower, followee, known_at in graph[:, :3].rows()]


def test_an_edge_is_derived_from_one_parent_or_two_successions_and_dated_when_that_shows():
    assert edges(social_graph()) == [("c", "b", minute(2)), ("b", "a", minute(11))]


def test_a_fold_has_no_edge_that_rests_on_its_own_messages_or_on_test_messages():
    views = social_graph(protocol="random")
    assert edges(views.filter(view=0)) == []
    assert edges(views.filter(view=1)) == [("c", "b", None)]
    assert edges(views.filter(view=FOLDS)) == [("b", "a", None), ("c", "b", None)]


def test_given_follows_are_used_alone_when_they_cover_the_sharers():
    follows = [("b", "d"), ("a", "d"), ("b", "d"), ("a", "a")]
    assert edges(social_graph(follows)) == [("a", "d", None), ("b", "d", None)]
    assert len(social_graph(follows, graph="both")) == 4
    assert social_graph([("c", "d")])["derived"].to_list() == [False, True, True]


def test_a_dated_follow_is_unknown_before_its_first_date():
    table = social_graph([("a", "b", 9), ("a", "c"), ("a", "b", 5), ("a", "d", 7)], graph="given")
    followees = graph_arrays(table.lazy(), 4, 1)[0].followees

    def known(at):
        return followees.user[
            slice(*known_edges(followees.ptr, followees.known_at, 0, int(minute(at).timestamp()) * 10**6))
        ].tolist()

    assert [known(4), known(5), known(60)] == [[2], [2, 1], [2, 1, 3]]
