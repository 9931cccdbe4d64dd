"""What is known about each candidate of a case: their activity, their ties to its early adopters, their taste."""

from enum import auto
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from cassim.model.data.graph import known_edges
from cassim.model.data.history import recent_adoptions
from cassim.model.data.ragged import Array
from cassim.model.features.columns import Column
from cassim.model.features.related import Likeness, fade, text_likeness
from cassim.model.features.scan import Context

FOLLOWEES_SCANNED = 5000  # each user's latest
FLOOR = 0.1  # added to a faded weight, so that old evidence still counts
PAIRED = 63  # the first early adopters, whose ties to each candidate are counted one by one, in the bits of an int64
NEARBY = 3  # places in a cascade


class User(Column):
    """None is negative. Short, medium and long fade over a sixteenth of the horizon, over one, and over sixteen.

    An adoption is late if it came after the case's age and within the horizon, as the ones to be forecast do.
    """

    ADOPTIONS = auto()  # other messages that they adopted
    ACTIVITY_SHORT = auto()  # those up to now, faded
    ACTIVITY_MEDIUM = auto()
    ACTIVITY_LONG = auto()
    RECENCY = auto()  # one over the time since the latest of them, in horizons
    TENURE = auto()  # the time since the earliest, in horizons
    ADOPTIONS_MEANWHILE = auto()  # those since the case was posted
    ADOPTIONS_AHEAD = auto()  # those between now and the case's horizon, which only a retrospective task shows
    ACTIVITY_AHEAD = auto()  # the same, faded
    ADOPTIONS_BEYOND = auto()  # those after the case's horizon, likewise
    POSTS = auto()  # messages that they wrote
    LATE_ACTIVITY = auto()  # late adoptions, faded
    STRAGGLING = auto()  # adoptions after the message's horizon
    COSINE = auto()  # their messages' cosines with the case, by adopters
    COSINE_SQUARED = auto()  # the same, with the closer messages counting more
    COSINE_SHARP = auto()  # the same, with only the closest counting
    COSINE_MAX = auto()  # the closest one's
    COSINE_SHORT = auto()  # squared cosines, faded
    COSINE_MEDIUM = auto()
    COSINE_LATE = auto()  # squared cosines of the messages that they came late to
    OVERLAP_SHARE = auto()  # the shares of their messages' adopters who are early adopters of the case
    EARLY_COSINE = auto()  # squared cosines, by those who came early to both
    EARLY_COSINE_LATE = auto()  # the same, of the messages that they came late to
    SAME_AUTHOR = auto()  # adoptions of messages by the case's author
    SAME_AUTHOR_LATE = auto()  # the late ones
    COSINE_AS_AUTHOR = auto()  # cosines of the messages that they wrote
    SHARED_FOUNDERS = auto()  # shares of messages that early adopters founded
    SHARED_FROM_EARLY = auto()  # shares whose parent is an early adopter
    JUST_AFTER_EARLY = auto()  # adoptions within NEARBY places after an early adopter
    TIED_WITH_EARLY = auto()  # the same, at the same moment
    JUST_BEFORE_EARLY = auto()  # the same, before one
    COFOUNDED = auto()  # messages that they founded with early adopters
    SHARED_SAME_FOUNDERS = auto()  # shares of messages that the case's founders founded
    COFOUNDED_SAME = auto()  # messages that they founded with the case's founders
    PAIR_RATE_MAX = auto()  # the highest share of one early adopter's messages that they adopted too
    PAIR_RATE = auto()  # those shares, summed over the early adopters
    PAIR_RATE_FRESH = auto()  # their squares, weighted by freshness
    PAIR_OVERLAP_MAX = auto()  # the highest share of messages in common, among those of both users
    PAIR_OVERLAP = auto()  # the squares of those shares, summed
    PAIRS = auto()  # early adopters with whom they have any message in common
    TEXT_COSINE = auto()  # their messages' cosines with the case, by text
    TEXT_SHARP_LONG = auto()  # the same, with only the closest counting
    TEXT_SHARP_MEDIUM = auto()
    TEXT_MAX = auto()  # the closest one's
    FOLLOWERS = auto()
    FOLLOWEES = auto()
    EXPOSURE = auto()  # early adopters whom they follow
    FRESH_EXPOSURE = auto()  # the same, weighted by freshness
    FOLLOWS_AUTHOR = auto()
    NEW_EXPOSURE = auto()  # the exposure, faded by the age of each edge
    CANDIDATE_EXPOSURE = auto()  # candidates whom they follow, the likelier counting more
    FOLLOWED_BY_EARLY = auto()  # early adopters who follow them, the selective ones counting more


USER_FEATURES = len(User)


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> tuple:
    """The position of the lowest set bit, in one instruction."""

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], target.get_constant(types.boolean, False))

    return types.int64(types.int64), generate


@njit(cache=True, nogil=True, fastmath=True)
def describe_adoptions(
    context: Context, case: int, candidates: Array, likeness: Array, freshness: Array, features: Array
) -> None:
    """Fill the columns that come from the candidates' own adoptions. `freshness` is positive for early adopters."""
    history, cascades = context.history, context.history.cascades
    user_ptr, user_time, user_message = history.user_ptr, history.user_time, history.user_message
    user_adoption = history.user_adoption
    ptr, adopter, delays, parents, texts = cascades.ptr, cascades.user, cascades.delay, cascades.parent, cascades.text
    own, until, now = context.cases.message[case], context.visibility.history_until[case], context.visibility.now[case]
    age, posted_at, text = context.cases.age[case], context.cases.early.posted_at[case], context.cases.early.text[case]
    horizon = float(context.horizon)
    for k in range(len(candidates)):
        row = features[k]
        start, stop = recent_adoptions(user_ptr, user_time, user_message, candidates[k], until, own)
        for i in range(start, stop):
            message, time, adoption = user_message[i], user_time[i], user_adoption[i]
            if message == own:
                continue
            first, delay = ptr[message], delays[adoption]
            short, medium = fade(now - time, horizon / 16), fade(now - time, horizon)
            long = fade(now - time, 16 * horizon)
            late = age < delay <= horizon

            row[User.ADOPTIONS] += 1
            if time <= now:
                row[User.ACTIVITY_SHORT] += short
                row[User.ACTIVITY_MEDIUM] += medium
                row[User.ACTIVITY_LONG] += long
                row[User.RECENCY] = 1 / (0.01 + (now - time) / horizon)  # the latest adoption writes last
                row[User.TENURE] = max(row[User.TENURE], (now - time) / horizon)
                row[User.ADOPTIONS_MEANWHILE] += time >= now - age
            elif time <= posted_at + horizon:
                row[User.ADOPTIONS_AHEAD] += 1
                row[User.ACTIVITY_AHEAD] += short
            else:
                row[User.ADOPTIONS_BEYOND] += 1
            row[User.POSTS] += adoption == first
            row[User.LATE_ACTIVITY] += late * long
            row[User.STRAGGLING] += delay > horizon

            cosine = likeness[message, Likeness.COSINE]
            if cosine > 0:
                early_cosine, overlap = likeness[message, Likeness.EARLY_COSINE], likeness[message, Likeness.OVERLAP]
                row[User.COSINE] += cosine
                row[User.COSINE_SQUARED] += cosine**2
                row[User.COSINE_SHARP] += cosine**4 * long
                row[User.COSINE_MAX] = max(row[User.COSINE_MAX], cosine)
                row[User.COSINE_SHORT] += cosine**2 * short
                row[User.COSINE_MEDIUM] += cosine**2 * medium
                row[User.COSINE_LATE] += cosine**2 * late * long
                row[User.OVERLAP_SHARE] += overlap / likeness[message, Likeness.KNOWN_SIZE] * medium
                row[User.EARLY_COSINE] += early_cosine**2 * long
                row[User.EARLY_COSINE_LATE] += early_cosine**2 * late * medium
                row[User.SAME_AUTHOR] += likeness[message, Likeness.SAME_AUTHOR] * long
                row[User.SAME_AUTHOR_LATE] += likeness[message, Likeness.SAME_AUTHOR] * medium * late
                row[User.COSINE_AS_AUTHOR] += (adoption == first) * cosine * medium
                row[User.SHARED_FOUNDERS] += likeness[message, Likeness.FOUNDERS] * medium * (delay > 0)
                row[User.COFOUNDED] += likeness[message, Likeness.FOUNDERS] * medium * (delay == 0)
                row[User.SHARED_SAME_FOUNDERS] += likeness[message, Likeness.SAME_FOUNDERS] * medium * (delay > 0)
                row[User.COFOUNDED_SAME] += likeness[message, Likeness.SAME_FOUNDERS] * medium * (delay == 0)
                if parents[adoption] >= 0:
                    row[User.SHARED_FROM_EARLY] += freshness[adopter[first + parents[adoption]]] * long
                for other in range(max(first, adoption - NEARBY), min(ptr[message + 1], adoption + NEARBY + 1)):
                    if time + delays[other] - delay <= until and freshness[adopter[other]] > 0:
                        weight = freshness[adopter[other]] * medium
                        row[User.JUST_AFTER_EARLY] += weight * (delays[other] < delay)
                        row[User.TIED_WITH_EARLY] += weight * (delays[other] == delay)
                        row[User.JUST_BEFORE_EARLY] += weight * (delays[other] > delay)

            alike = max(text_likeness(texts, message, text), 0.0)
            row[User.TEXT_COSINE] += alike * long
            row[User.TEXT_SHARP_LONG] += alike**4 * long
            row[User.TEXT_SHARP_MEDIUM] += alike**4 * medium
            row[User.TEXT_MAX] = max(row[User.TEXT_MAX], alike)


@njit(cache=True, nogil=True, fastmath=True)
def describe_pairs(context: Context, case: int, candidates: Array, members: Array, features: Array) -> None:
    """Fill the columns on how surely each candidate comes along with single early adopters.

    `members` is zeroed scratch space: for each message, one bit for each early adopter who is in it.
    """
    history, early = context.history, context.cases.early
    user_ptr, user_time, user_message = history.user_ptr, history.user_time, history.user_message
    own, until, now = context.cases.message[case], context.visibility.history_until[case], context.visibility.now[case]
    scale, age = 8.0 * context.horizon, context.cases.age[case]
    totals, freshness, marked = np.zeros(PAIRED), np.zeros(PAIRED), []
    paired = 0
    for adoption in range(early.ptr[case], early.ptr[case + 1]):
        start, stop = recent_adoptions(user_ptr, user_time, user_message, early.user[adoption], until, own)
        for i in range(start, stop):
            if user_message[i] != own:
                members[user_message[i]] |= 1 << paired
                totals[paired] += FLOOR + fade(now - user_time[i], scale)
                marked.append(user_message[i])
        freshness[paired] = fade(age - early.delay[adoption], 1.0 + age)
        paired += totals[paired] > 0
        if paired == PAIRED:
            break
    together = np.zeros(paired)
    for k in range(len(candidates)):
        start, stop = recent_adoptions(user_ptr, user_time, user_message, candidates[k], until, own)
        total = 0.0
        for i in range(start, stop):
            if user_message[i] != own:
                weight, bits = FLOOR + fade(now - user_time[i], scale), members[user_message[i]]
                total += weight
                while bits:
                    together[lowest_bit(bits)] += weight
                    bits &= bits - 1
        row = features[k]
        for j in range(paired):
            rate, overlap = together[j] / (totals[j] + 1), together[j] / (totals[j] + total + 1)
            row[User.PAIR_RATE_MAX] = max(row[User.PAIR_RATE_MAX], rate)
            row[User.PAIR_RATE] += rate
            row[User.PAIR_RATE_FRESH] += rate**2 * freshness[j]
            row[User.PAIR_OVERLAP_MAX] = max(row[User.PAIR_OVERLAP_MAX], overlap)
            row[User.PAIR_OVERLAP] += overlap**2
            row[User.PAIRS] += together[j] > 0
            together[j] = 0
    for message in marked:
        members[message] = 0


@njit(cache=True, nogil=True)
def describe_edges(
    context: Context, case: int, candidates: Array, place: Array, freshness: Array, features: Array
) -> None:
    """Fill the columns that come from the graph. `place` is each candidate's position plus one."""
    followees, followers, early = context.graph.followees, context.graph.followers, context.cases.early
    followee, until = followees.user, context.visibility.edges_until[case]
    adopters = early.user[early.ptr[case] : early.ptr[case + 1]]
    for k in range(len(candidates)):
        row = features[k]
        start, stop = known_edges(followers.ptr, followers.known_at, candidates[k], until)
        row[User.FOLLOWERS] = stop - start
        start, stop = known_edges(followees.ptr, followees.known_at, candidates[k], until)
        row[User.FOLLOWEES] = stop - start
        for i in range(max(start, stop - FOLLOWEES_SCANNED), stop):
            if freshness[followee[i]] > 0:
                row[User.EXPOSURE] += 1
                row[User.FRESH_EXPOSURE] += freshness[followee[i]]
                row[User.FOLLOWS_AUTHOR] += followee[i] == adopters[0]
                if len(followees.known_at):
                    row[User.NEW_EXPOSURE] += fade(until - followees.known_at[i], float(context.horizon))
            elif place[followee[i]] > 0:
                row[User.CANDIDATE_EXPOSURE] += 1 / np.sqrt(place[followee[i]])
    for user in adopters:
        start, stop = known_edges(followees.ptr, followees.known_at, user, until)
        for i in range(max(start, stop - FOLLOWEES_SCANNED), stop):
            if 0 < place[followee[i]] <= len(candidates):
                features[place[followee[i]] - 1, User.FOLLOWED_BY_EARLY] += 1 / np.sqrt(stop - start)


@njit(cache=True, nogil=True)
def describe_users(
    context: Context, case: int, candidates: Array, likeness: Array, place: Array, freshness: Array, members: Array
) -> Array:
    """One row for each candidate. `freshness` is zeroed scratch space, one value per user."""
    early = context.cases.early
    adoptions = range(early.ptr[case], early.ptr[case + 1])
    age = context.cases.age[case]
    for i in adoptions:
        if early.user[i] < len(freshness):
            freshness[early.user[i]] = FLOOR + fade(age - early.delay[i], 1.0 + age)
    features = np.zeros((len(candidates), USER_FEATURES), np.float32)
    describe_adoptions(context, case, candidates, likeness, freshness, features)
    describe_pairs(context, case, candidates, members, features)
    describe_edges(context, case, candidates, place, freshness, features)
    for i in adoptions:
        if early.user[i] < len(freshness):
            freshness[early.user[i]] = 0
    return features
