"""What is known about each candidate of a case: their activity, their ties to its early adopters, their taste."""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from cassim.model.evidence import related
from cassim.model.evidence.related import fade, text_likeness
from cassim.model.evidence.scan import Scene
from cassim.model.graph import known_edges
from cassim.model.history import recent_adoptions
from cassim.model.ragged import Array

FOLLOWEES_SCANNED = 5000

# The columns, by the part of the evidence that they belong to. None is negative.
PARTS = {
    "activity": range(0, 13),
    "coadoption": range(13, 40),
    "content": range(40, 44),
    "exposure": range(44, 52),
}
HEADLINES = (3, 13, 35)  # overall activity, and co-adoption by message and by user
USER_FEATURES = 52
PAIRED = 63  # the first early adopters, whose ties to each candidate are counted one by one


@njit(cache=True, nogil=True, fastmath=True)
def describe_adoptions(
    scene: Scene, case: int, candidates: Array, likeness: Array, freshness: Array, features: Array
) -> None:
    """Fill the columns that come from the candidates' own adoptions. `freshness` is positive for early adopters."""
    history, cascades = scene.history, scene.history.cascades
    user_ptr, user_time, user_message = history.user_ptr, history.user_time, history.user_message
    user_adoption = history.user_adoption
    ptr, adopter, delays, parents, texts = cascades.ptr, cascades.user, cascades.delay, cascades.parent, cascades.text
    own, until, now = scene.cases.message[case], scene.sight.history_until[case], scene.sight.now[case]
    age, posted_at, text = scene.cases.age[case], scene.cases.early.posted_at[case], scene.cases.early.text[case]
    horizon = float(scene.horizon)
    for k in range(len(candidates)):
        row = features[k]
        start, stop = recent_adoptions(user_ptr, user_time, user_message, candidates[k], until, own)
        for i in range(start, stop):
            message, time, adoption = user_message[i], user_time[i], user_adoption[i]
            if message == own:
                continue
            first, delay = ptr[message], delays[adoption]
            short, medium, long = (
                fade(now - time, horizon / 16),
                fade(now - time, horizon),
                fade(now - time, 16 * horizon),
            )
            late = age < delay <= horizon

            row[0] += 1
            if time <= now:
                row[1] += short
                row[2] += medium
                row[3] += long
                row[4] = 1 / (0.01 + (now - time) / horizon)  # the latest adoption writes last
                row[5] = max(row[5], (now - time) / horizon)
                row[6] += time >= now - age
            elif time <= posted_at + horizon:
                row[7] += 1
                row[8] += short
            else:
                row[9] += 1
            row[10] += adoption == first
            row[11] += late * long
            row[12] += delay > horizon

            cosine = likeness[message, related.COSINE]
            if cosine > 0:
                early_cosine = likeness[message, related.EARLY_COSINE]
                row[13] += cosine
                row[14] += cosine**2
                row[15] += cosine**4 * long
                row[16] = max(row[16], cosine)
                row[17] += cosine**2 * short
                row[18] += cosine**2 * medium
                row[19] += cosine**2 * late * long
                row[20] += likeness[message, related.OVERLAP] / likeness[message, related.KNOWN_SIZE] * medium
                row[21] += early_cosine**2 * long
                row[22] += early_cosine**2 * late * medium
                row[23] += likeness[message, related.SAME_AUTHOR] * long
                row[24] += likeness[message, related.SAME_AUTHOR] * medium * late
                row[25] += (adoption == first) * cosine * medium
                row[26] += likeness[message, related.FOUNDERS] * medium * (delay > 0)
                row[31] += likeness[message, related.FOUNDERS] * medium * (delay == 0)
                row[32] += likeness[message, related.SAME_FOUNDERS] * medium * (delay > 0)
                row[33] += likeness[message, related.SAME_FOUNDERS] * medium * (delay == 0)
                if parents[adoption] >= 0:
                    row[27] += freshness[adopter[first + parents[adoption]]] * long
                for other in range(max(first, adoption - 3), min(ptr[message + 1], adoption + 4)):
                    if time + delays[other] - delay <= until and freshness[adopter[other]] > 0:
                        column = 28 if delays[other] < delay else 29 if delays[other] == delay else 30
                        row[column] += freshness[adopter[other]] * medium

            alike = max(text_likeness(texts, message, text), 0.0)
            row[40] += alike * long
            row[41] += alike**4 * long
            row[42] += alike**4 * medium
            row[43] = max(row[43], alike)


@njit(cache=True, nogil=True, fastmath=True)
def describe_pairs(scene: Scene, case: int, candidates: Array, members: Array, features: Array) -> None:
    """Fill the columns on how surely each candidate comes along with single early adopters.

    `members` is zeroed scratch space: for each message, one bit for each early adopter who is in it.
    """
    history, early = scene.history, scene.cases.early
    user_ptr, user_time, user_message = history.user_ptr, history.user_time, history.user_message
    own, until, now = scene.cases.message[case], scene.sight.history_until[case], scene.sight.now[case]
    scale, age = 8.0 * scene.horizon, scene.cases.age[case]
    totals, freshness, marked = np.zeros(PAIRED), np.zeros(PAIRED), []
    paired = 0
    for adoption in range(early.ptr[case], early.ptr[case + 1]):
        start, stop = recent_adoptions(user_ptr, user_time, user_message, early.user[adoption], until, own)
        for i in range(start, stop):
            if user_message[i] != own:
                members[user_message[i]] |= 1 << paired
                totals[paired] += 0.1 + fade(now - user_time[i], scale)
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
                weight, bits = 0.1 + fade(now - user_time[i], scale), members[user_message[i]]
                total += weight
                while bits:
                    together[trailing_zeros(bits)] += weight
                    bits &= bits - 1
        row = features[k]
        for j in range(paired):
            chance, overlap = together[j] / (totals[j] + 1), together[j] / (totals[j] + total + 1)
            row[34] = max(row[34], chance)
            row[35] += chance
            row[36] += chance**2 * freshness[j]
            row[37] = max(row[37], overlap)
            row[38] += overlap**2
            row[39] += together[j] > 0
            together[j] = 0
    for message in marked:
        members[message] = 0


@njit(cache=True, nogil=True)
def describe_edges(scene: Scene, case: int, candidates: Array, place: Array, freshness: Array, features: Array) -> None:
    """Fill the columns that come from the graph. `place` is each candidate's position plus one."""
    followees, followers, early = scene.graph.followees, scene.graph.followers, scene.cases.early
    followee, until = followees.user, scene.sight.edges_until[case]
    adopters = early.user[early.ptr[case] : early.ptr[case + 1]]
    for k in range(len(candidates)):
        row = features[k]
        start, stop = known_edges(followers.ptr, followers.known_at, candidates[k], until)
        row[44] = stop - start
        start, stop = known_edges(followees.ptr, followees.known_at, candidates[k], until)
        row[45] = stop - start
        for i in range(max(start, stop - FOLLOWEES_SCANNED), stop):
            if freshness[followee[i]] > 0:
                row[46] += 1
                row[47] += freshness[followee[i]]
                row[48] += followee[i] == adopters[0]
                if len(followees.known_at):
                    row[49] += fade(until - followees.known_at[i], float(scene.horizon))
            elif place[followee[i]] > 0:
                row[50] += 1 / np.sqrt(place[followee[i]])
    for user in adopters:
        start, stop = known_edges(followees.ptr, followees.known_at, user, until)
        for i in range(max(start, stop - FOLLOWEES_SCANNED), stop):
            if 0 < place[followee[i]] <= len(candidates):
                features[place[followee[i]] - 1, 51] += 1 / np.sqrt(stop - start)


@njit(cache=True, nogil=True)
def describe_users(
    scene: Scene, case: int, candidates: Array, likeness: Array, place: Array, freshness: Array, members: Array
) -> Array:
    """One row for each candidate. `freshness` is zeroed scratch space, one value per user."""
    early = scene.cases.early
    adoptions = range(early.ptr[case], early.ptr[case + 1])
    age = scene.cases.age[case]
    for i in adoptions:
        if early.user[i] < len(freshness):
            freshness[early.user[i]] = 0.1 + fade(age - early.delay[i], 1.0 + age)
    features = np.zeros((len(candidates), USER_FEATURES), np.float32)
    describe_adoptions(scene, case, candidates, likeness, freshness, features)
    describe_pairs(scene, case, candidates, members, features)
    describe_edges(scene, case, candidates, place, freshness, features)
    for i in adoptions:
        if early.user[i] < len(freshness):
            freshness[early.user[i]] = 0
    return features
