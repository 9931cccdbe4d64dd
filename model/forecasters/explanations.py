"""Counterfactuals, attribution and the reach within an audience, for any forecaster."""

import numpy as np

from cassim.model.data.cascades import Cases, pair_keys
from cassim.model.data.ragged import Array, blocks, end_to_end, highest, row_of, to_ptr
from cassim.model.data.world import World
from cassim.model.forecasters.base import LEVELS, Forecast, Forecaster

ABLATED_ADOPTERS = 32  # early adopters whose removal is tried, per message
TOP_CONTRIBUTORS = 3  # per ranked user


def add_adopters(cases: Cases, users: Array, known_users: int) -> Cases:
    """Each case as if these users had just shared it too. One who already has is not added twice."""
    early = cases.early
    case, user = np.repeat(np.arange(cases.n), len(users)), np.tile(users, cases.n)
    new = (user >= known_users) | ~np.isin(pair_keys(case, user), pair_keys(row_of(early.ptr), early.user))
    case, user = case[new], user[new]
    position = early.ptr[1:][case]
    grown = early._replace(
        ptr=to_ptr(early.sizes + np.bincount(case, minlength=cases.n)),
        user=np.insert(early.user, position, user),
        delay=np.insert(early.delay, position, cases.age[case]),
        parent=np.insert(early.parent, position, -1),
    )
    return cases._replace(early=grown)


def contributions(
    forecaster: Forecaster, world: World, cases: Cases, forecast: Forecast, top: int
) -> tuple[Array, Array, Array, Array]:
    """For each case's `top` adopters, the early adopters who matter most: (case, user, early adopter, contribution).

    A contribution is how far the user's probability falls when a stranger takes that early adopter's place.
    """
    ablated = best_connected(world, cases)
    ranking, found = forecast.adopters, [(np.empty(0, np.int32),) * 3 + (np.empty(0),)]
    for block in blocks(len(ablated), 1024):
        adoption = ablated[block]
        case = row_of(cases.early.ptr)[adoption]
        variants = cases.take(case)
        variants.early.user[variants.early.ptr[:-1] + adoption - cases.early.ptr[case]] = world.history.users
        without = forecaster.predict(world, variants).adopters
        for i, (own, cause) in enumerate(zip(case, cases.early.user[adoption], strict=True)):
            listed = slice(ranking.ptr[own], min(ranking.ptr[own] + top, ranking.ptr[own + 1]))
            left = slice(without.ptr[i], without.ptr[i + 1])
            remaining = dict(zip(without.user[left].tolist(), without.probability[left].tolist(), strict=True))
            users = ranking.user[listed]
            fall = ranking.probability[listed] - [remaining.get(user, 0.0) for user in users.tolist()]
            found.append((np.full(len(users), own), users, np.full(len(users), cause), fall))
    case, user, cause, fall = end_to_end(found)
    order = highest(pair_keys(case, user), fall, TOP_CONTRIBUTORS)
    order = order[fall[order] > 1e-6]
    return case[order], user[order], cause[order], fall[order]


def best_connected(world: World, cases: Cases) -> Array:
    """Positions of each case's best connected early adopters. Strangers cannot matter."""
    early = cases.early
    adoption = np.flatnonzero(early.user < world.history.users)
    user, case = early.user[adoption], row_of(early.ptr)[adoption]
    ties = (np.diff(world.history.user_ptr) + np.diff(world.graphs[-1].followers.ptr))[user]
    return adoption[highest(case, ties, ABLATED_ADOPTERS)]


def reach_within(world: World, cases: Cases, forecast: Forecast, audience: Array, known_share: float) -> Array:
    """The expected number of the audience's known users who have yet to adopt, and will.

    Those in the frontier count with their probabilities. Of the growth that the frontier does not account for,
    `known_share` falls on known users, in proportion to their activity.
    """
    ranking, early = forecast.adopters, cases.early
    activity = np.append(np.diff(world.history.user_ptr), 0)  # the last is any stranger
    is_target = np.zeros(len(activity), bool)
    is_target[audience] = True

    def beyond_frontier(weight: Array) -> Array:
        ranked = np.bincount(ranking.case, weight[ranking.user], cases.n)
        return weight.sum() - ranked - np.add.reduceat(weight[early.user], early.ptr[:-1])

    expected = np.trapezoid(forecast.quantiles, LEVELS) / (LEVELS[-1] - LEVELS[0]) - cases.observed
    unexplained = np.maximum(expected - np.bincount(ranking.case, ranking.probability, cases.n), 0)
    audience_share = beyond_frontier(activity * is_target) / np.maximum(beyond_frontier(activity), 1)
    outside = known_share * unexplained * audience_share
    room = beyond_frontier((activity > 0) * is_target * 1)
    return np.bincount(ranking.case, ranking.probability * is_target[ranking.user], cases.n) + np.minimum(outside, room)
