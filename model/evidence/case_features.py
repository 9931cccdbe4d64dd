"""What is known about a case as a whole: its growth so far, its early adopters, and how like messages grew."""

import numpy as np
from numba import njit

from cassim.model.cascades import HOUR, Cases
from cassim.model.evidence import related
from cassim.model.evidence.related import fade, latest_messages, like_texts, new_likeness, relate, strongest
from cassim.model.evidence.scan import Scene, scan
from cassim.model.graph import known_edges
from cassim.model.history import recent_adoptions
from cassim.model.ragged import Array, row_of, stop_at
from cassim.model.world import World

CURVE = (0, 1 / 64, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 7 / 8, 15 / 16)  # shares of the age
PRECEDENTS = 64
HISTORY_FEATURES = 5 * 7 + 16 + 3  # kinds of precedent, the early adopters, and all other activity


def timing_features(cases: Cases, horizon: int) -> Array:
    """The shape of the early growth. The first two columns are log2 of the observed size and of the relative age."""
    early, observed, rows = cases.early, cases.observed, np.arange(cases.n)
    age = np.maximum(cases.age, 1)
    case = row_of(early.ptr)
    progress = early.delay / age[case]
    counts = [early.sizes_at(rows, age * share) for share in CURVE]
    columns = [np.log2(observed), np.log2(np.maximum(age / horizon, 1e-6))]
    columns += [np.log2(observed / count) for count in counts]
    columns += [np.log2(1 + observed - count) for count in counts[4::2]]
    columns += [np.bincount(case, progress**power, cases.n) / observed for power in (1, 3)]
    columns += [
        np.log2(0.01 + 1 - progress[early.ptr[1:] - 1]),
        progress[np.minimum(early.ptr[:-1] + 1, early.ptr[1:] - 1)],
    ]
    day = 2 * np.pi * (cases.cutoff % (24 * HOUR)) / (24 * HOUR)
    columns += [np.sin(day), np.cos(day)] if horizon < 31 * 24 * HOUR else [np.zeros(cases.n)] * 2

    relayed = early.parent > 0
    children = np.bincount(early.ptr[case[relayed]] + early.parent[relayed], minlength=len(case))
    columns += [
        np.bincount(case, relayed, cases.n) / observed,
        np.bincount(case, relayed * progress, cases.n) / observed,
        np.maximum.reduceat(children, early.ptr[:-1]) / observed,
    ]
    return np.stack(columns, axis=1).astype(np.float32)


def history_features(world: World, cases: Cases) -> Array:
    """NaN stands for a mean over nothing."""
    features = np.empty((cases.n, HISTORY_FEATURES), np.float32)
    for rows, described in scan(world, cases, describe_chunk):
        features[rows] = described
    return features


@njit(cache=True, nogil=True)
def describe_chunk(scene: Scene, rows: Array) -> Array:
    likeness = new_likeness(scene)
    features = np.empty((len(rows), HISTORY_FEATURES), np.float32)
    for k in range(len(rows)):
        case = rows[k]
        messages = relate(scene, case, likeness)
        by_adopters, by_author, by_founders = np.empty((3, len(messages)))
        for i in range(len(messages)):
            by_adopters[i] = (
                likeness[messages[i], related.COSINE] ** 2 + likeness[messages[i], related.EARLY_COSINE] ** 2
            )
            by_author[i] = likeness[messages[i], related.SAME_AUTHOR]
            by_founders[i] = likeness[messages[i], related.FOUNDERS] + 3 * likeness[messages[i], related.SAME_FOUNDERS]
            likeness[messages[i]] = 0
        texts, cosines = like_texts(scene, case, PRECEDENTS)
        latest = latest_messages(scene, case, 4 * PRECEDENTS)
        described = (
            precedents(scene, case, messages, by_founders)
            + precedents(scene, case, messages, by_adopters)
            + precedents(scene, case, messages, by_author)
            + precedents(scene, case, texts, cosines**4)
            + precedents(scene, case, latest, np.ones(len(latest)))
            + describe_adopters(scene, case)
            + describe_crowd(scene, case)
        )
        for column in range(len(described)):
            features[k, column] = described[column]
    return features


@njit(cache=True, nogil=True, inline="always")
def mean(total: float, weight: float) -> float:
    return total / weight if weight > 0 else np.nan


@njit(cache=True, nogil=True)
def precedents(scene: Scene, case: int, messages: Array, weights: Array) -> list[float]:
    """How the weighted messages went on from the case's age, as far as that is known."""
    cascades, early = scene.history.cascades, scene.cases.early
    age, until, now = scene.cases.age[case], scene.sight.history_until[case], scene.sight.now[case]
    observed = early.ptr[case + 1] - early.ptr[case]
    soon = min(4 * age, (age + scene.horizon) // 2)
    for i in range(len(messages)):
        weights[i] *= 0.1 + fade(now - cascades.posted_at[messages[i]], 8.0 * scene.horizon)
    total = so_far = seen = size = soon_weight = soon_growth = weight = growth = growth_late = 0.0
    for i in strongest(weights, 4 * PRECEDENTS):
        message = messages[i]
        start, stop = cascades.ptr[message], cascades.ptr[message + 1]
        known_age = min(until - cascades.posted_at[message], scene.horizon)
        total += weights[i]
        so_far += weights[i] * np.log2(
            max(stop_at(cascades.delay, start, stop, known_age) - start, observed) / observed
        )
        if known_age < age:
            continue
        at_age = stop_at(cascades.delay, start, stop, age) - start
        seen += weights[i]
        size += weights[i] * np.log2(at_age / observed)
        comparable = weights[i] * min(at_age, observed) / observed  # a tiny cascade says little about a large one
        if known_age >= soon:
            soon_weight += comparable
            soon_growth += comparable * np.log2((stop_at(cascades.delay, start, stop, soon) - start) / at_age)
        if known_age >= 0.7 * scene.horizon:
            final = stop_at(cascades.delay, start, stop, known_age) - start
            recent = at_age - (stop_at(cascades.delay, start, stop, age // 2) - start)
            weight += comparable
            growth += comparable * np.log2(final / at_age)
            growth_late += comparable * np.log2((1 + final - at_age) / (1 + recent))
    return [
        np.log2(1e-3 + total),
        np.log2(1e-3 + weight),
        mean(so_far, total),
        mean(size, seen),
        mean(soon_growth, soon_weight),
        mean(growth, weight),
        mean(growth_late, weight),
    ]


@njit(cache=True, nogil=True)
def describe_adopters(scene: Scene, case: int) -> list[float]:
    history, early, followers, followees = (
        scene.history,
        scene.cases.early,
        scene.graph.followers,
        scene.graph.followees,
    )
    user_ptr, user_time, user_message = history.user_ptr, history.user_time, history.user_message
    posted_at = history.cascades.posted_at
    own, until, now = scene.cases.message[case], scene.sight.history_until[case], scene.sight.now[case]
    age, edges_until = scene.cases.age[case], scene.sight.edges_until[case]
    first, last = early.ptr[case], early.ptr[case + 1]
    known = activity = recent_activity = later_activity = lateness = authors = following = 0.0
    log_reach = reach = fresh_reach = top_reach = fresh = fresh_known = 0.0
    author = [0.0, 0.0, 0.0]
    for i in range(first, last):
        start, stop = recent_adoptions(user_ptr, user_time, user_message, early.user[i], until, own)
        count = recent = later = late = posts = 0.0
        for j in range(start, stop):
            if user_message[j] != own:
                count += 1
                recent += (user_time[j] <= now) * fade(now - user_time[j], float(scene.horizon))
                later += user_time[j] > now
                late += user_time[j] - posted_at[user_message[j]] > age
                posts += user_time[j] == posted_at[user_message[j]]
        start, stop = known_edges(followers.ptr, followers.known_at, early.user[i], edges_until)
        degree, freshness = stop - start, fade(age - early.delay[i], 1.0 + age / 2)
        start, stop = known_edges(followees.ptr, followees.known_at, early.user[i], edges_until)
        known += count > 0
        activity += np.log2(1 + count)
        recent_activity += np.log2(1 + recent)
        later_activity += np.log2(1 + later)
        lateness += late / max(count, 1)
        authors += np.log2(1 + posts)
        following += np.log2(1 + stop - start)
        log_reach += np.log2(1 + degree)
        fresh += freshness
        fresh_known += freshness * np.log2(1 + count)
        if i == first:
            author = [np.log2(1 + count), np.log2(1 + recent), np.log2(1.0 + degree)]
        else:
            reach += degree
            fresh_reach += freshness * degree
            top_reach = max(top_reach, degree)
    observed = last - first
    shares = [
        value / observed for value in (known, activity, recent_activity, later_activity, authors, following, log_reach)
    ]
    reaches = [np.log2(1 + value) for value in (reach / observed, fresh_reach / observed, top_reach, fresh)]
    return shares + reaches + author + [mean(lateness, known), fresh_known / fresh]


@njit(cache=True, nogil=True)
def describe_crowd(scene: Scene, case: int) -> list[float]:
    """Whether all other activity is rising or falling around the forecast's time."""
    times, cascades = scene.history.timeline_time, scene.history.cascades
    own, now, age = scene.cases.message[case], scene.sight.now[case], scene.cases.age[case]
    outcome_end = min(scene.sight.history_until[case], scene.cases.early.posted_at[case] + scene.horizon)
    counts = []
    for time in (now - scene.horizon, now - age, now - age // 4, now, max(now, outcome_end)):
        count = stop_at(times, 0, len(times), time)
        if own >= 0:
            start = cascades.ptr[own]
            count -= stop_at(cascades.delay, start, cascades.ptr[own + 1], time - cascades.posted_at[own]) - start
        counts.append(count)
    during = 1.0 + counts[3] - counts[1]
    return [
        np.log2((1 + counts[3] - counts[0]) / during),
        np.log2((1 + counts[3] - counts[2]) / during),
        np.log2((1 + counts[4] - counts[3]) / during) if outcome_end > now else 0.0,
    ]
