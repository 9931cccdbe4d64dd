"""Values worked out by hand. The age is 60 and the horizon 600."""

from math import log2, sqrt

import numpy as np
import pytest
from tiny_world import cases_of, tiny_world

from cassim.model.errors import CassimError
from cassim.model.features.case_features import history_features, timing_features
from cassim.model.features.columns import Features
from cassim.model.features.frontier import cut_frontiers

# The case is the second message, forecast at the time 660. User 2 follows both of its early adopters.
WORLD = tiny_world(
    {0: [(0, 0), (1, 10), (2, 60), (3, 360)], 600: [(0, 0), (1, 30), (2, 200)]}, [(0, 2, 0), (60, 2, 1), (0, 0, 3)]
)
CASE = cases_of(WORLD, 1)


def assert_row(features, row=0, **expected):
    found = dict(zip(expected, features.pick(list(expected)).values[row], strict=True))
    assert found == pytest.approx(expected, rel=1e-5, nan_ok=True)


def test_timing():
    features = timing_features(CASE, 600)
    assert_row(features, observed=1, age=log2(0.1), growth_since_24=1, growth_since_32=0, new_since_16=1)
    assert_row(features, mean_progress=0.25, late_progress=0.0625, silence=log2(0.51), first_share=0.5, relayed=0)


def test_precedents_are_how_the_authors_earlier_message_went_on():
    features = history_features(WORLD, CASE)
    weight = 0.1 + (4800 / (4800 + 660)) ** 2
    assert_row(features, author_weight=log2(0.001 + weight), author_size_so_far=1, author_size_at_age=log2(3 / 2))
    assert_row(features, author_growth_soon=0, author_growth=log2(4 / 3), author_momentum=0, text_growth=np.nan)


def test_the_early_adopters_and_the_crowd():
    features = history_features(WORLD, CASE)
    assert_row(features, adopters_known=1, adopters_activity=1, adopters_posts=0.5, adopters_followees=0.5)
    assert_row(features, adopters_reach=log2(1.5), adopters_author_followers=1, crowd_last_horizon=1, crowd_ahead=0)


def test_a_candidates_evidence():
    frontiers = cut_frontiers(WORLD, CASE, 2, describe=True)
    features, two, three = frontiers.features, *(frontiers.user.tolist().index(user) for user in (2, 3))
    # User 2 adopted the first message one horizon ago; their share of the case is yet to come.
    assert_row(features, two, adoptions=1, activity_short=1 / 17**2, activity_medium=1 / 4, tenure=1, late_activity=0)
    assert_row(features, two, cosine=2 / sqrt(1 + 1 / 8) / sqrt(2 * 4), same_author=(16 / 17) ** 2, pairs=2)
    freshness = 0.1 + (61 / 121) ** 2 + 0.1 + (61 / 91) ** 2
    assert_row(features, two, followees=2, exposure=2, follows_author=1, fresh_exposure=freshness)
    assert_row(features, two, just_after_early=freshness / 4, just_before_early=0, source_first_hop=1)
    assert_row(features, three, late_activity=(32 / 33) ** 2, exposure=0, followers=1, followed_by_early=1)


def test_a_model_keeps_the_columns_that_it_was_fitted_on():
    state, one, two = {}, np.ones(1), np.full(1, 2)
    Features.of(a=one, b=two).as_fitted(state, "size")
    assert Features.of(b=two, new=one, a=one).as_fitted(state, "size").tolist() == [[1, 2]]
    with pytest.raises(CassimError, match="uses the feature b"):
        Features.of(a=one).as_fitted(state, "size")
