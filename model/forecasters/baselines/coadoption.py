"""Co-adoption: the next adopters are those who adopted messages with like adopters. Nothing is learned.

This is nearest-neighbour collaborative filtering. A user's score is the sum of the squared cosines between the case's
early adopters and the adopters of each message that the user shared. The most active users fill up a short list.
"""

import numpy as np
from scipy.sparse import coo_array

from cassim.model.data.cascades import Cases
from cassim.model.data.ragged import Array, blocks, highest, row_of, spans, stops_at
from cassim.model.data.world import World
from cassim.model.forecasters.base import Estimate, Forecaster
from cassim.model.forecasters.baselines.base import from_shares

ADOPTIONS, MESSAGES, ADOPTERS = 1000, 200, 1000  # the latest per user, the likest per case, the latest per message


def add_up(case: Array, column: Array, values: Array) -> tuple[Array, Array, Array]:
    """The distinct (case, column) pairs, and the sum of the values of each."""
    summed = coo_array((values, (case, column)), shape=(case.max(initial=0) + 1, column.max(initial=0) + 1))
    summed = summed.tocsr().tocoo()
    return summed.row, summed.col, summed.data


def like_messages(world: World, cases: Cases) -> tuple[Array, Array, Array, Array]:
    """Pairs of a case and a message, with their cosine and where the message's visible adoptions end."""
    history, until = world.history, world.visibility(cases).history_until
    known = cases.early.user < history.users
    case, user = row_of(cases.early.ptr)[known], cases.early.user[known].astype(np.int64)
    stops = stops_at(history.user_time, history.user_ptr, user, until[case])
    ptr, adoption = spans(np.maximum(history.user_ptr[user], stops - ADOPTIONS), stops)
    case, message = case[row_of(ptr)], history.user_message[adoption]
    other = message != cases.message[case]
    case, message, overlap = add_up(case[other], message[other], np.ones(other.sum()))
    stops = history.cascades.stops(message, until[case] - history.cascades.posted_at[message])
    cosine = overlap / np.sqrt(cases.observed[case] * (stops - history.cascades.ptr[message]))
    best = highest(case, cosine, MESSAGES)
    return case[best], message[best], cosine[best], stops[best]


class CoAdoption(Forecaster):
    predicts = ("adopters",)

    def scores(self, world: World, cases: Cases) -> tuple[Array, Array, Array]:
        """Each case's likeliest users, with their shares of its total score."""
        cascades = world.history.cascades
        active_case, active_user, rate = self.base_rates.most_active(cases, self.options.budget)
        case, message, cosine, stops = like_messages(world, cases)
        ptr, adoption = spans(np.maximum(cascades.ptr[message], stops - ADOPTERS), stops)
        pair, early = row_of(ptr), cases.early
        case, user, score = add_up(
            np.concatenate([case[pair], active_case, row_of(early.ptr)]),
            np.concatenate([cascades.user[adoption], active_user, early.user]),
            np.concatenate([cosine[pair] ** 2, 1e-9 * (rate + 1e-3), np.full(len(early.user), -np.inf)]),
        )
        case, user, score = (column[score > 0] for column in (case, user, score))
        best = highest(case, score, self.options.budget)
        return case[best], user[best].astype(np.int32), score[best] / np.bincount(case, score)[case[best]]

    def estimate(self, world: World, cases: Cases) -> Estimate:
        parts = []
        for rows in blocks(cases.n, 32):  # a few at a time, to bound memory
            case, user, share = self.scores(world, cases.take(rows))
            parts.append((rows[case], user, share))
        return from_shares(self.base_rates.usual_growth(world.task), cases, parts)
