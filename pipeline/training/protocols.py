"""The protocols. Each says which messages are scored, how they are split, and what a forecast may use.

Roles: `history` feeds profiles and evidence only; `train`, `validation` and `test`; `later` is too recent to be
scored, and only the served model learns from it; `flawed` was not wholly captured, and feeds history too.
"""

import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from cassim.model.data.ragged import Array
from cassim.model.errors import CassimError

MIN_TRAIN, MIN_HELD_OUT = 10, 2
HELD_OUT_SHARES = (0.15, 0.1, 0.05)  # the first that leaves enough finished cascades to train on
FOLDS = 4
TEST_FOLD = FOLDS  # folds 0 to 3 hold the training messages; a last view, for live messages, hides none


@dataclass(frozen=True)
class Times:
    """In microseconds."""

    observe: int
    horizon: int
    profile_window: int
    start: int
    fit_end: int  # the scored model knows nothing later
    end: int


class Messages(NamedTuple):
    """What a protocol splits, in order of time."""

    ids: pl.Series
    posted_at: Array
    finished: Array
    scored: Array
    is_earliest: Array  # could feed the history only


class Split(NamedTuple):
    role: Array
    fold: Array
    fit_end: int


class Protocol(ABC):
    name: str
    description: str  # for the report's methods
    edges_description: str  # how derived edges are kept from giving outcomes away
    is_retrospective = True  # other messages may be used at any date, so its scores are optimistic
    selects_by_outcome = False  # as in the paper, which also keeps only the graph's largest component
    test_view = 0  # of a retrospective protocol: the view with which the test messages are forecast

    @abstractmethod
    def split(self, messages: Messages, times: Times, seed: int) -> Split: ...

    def views(self, splits: pl.DataFrame) -> list[Array]:
        """Masks of the messages that each view's profiles and derived edges come from."""
        return [np.ones(len(splits), bool)]


class ByTime(Protocol):
    name, is_retrospective = "time", False
    description = "Messages were split by time, and no event used in fitting is later than the first test forecast"
    edges_description = "each dated by the share that revealed it and used only from then on"

    def split(self, messages: Messages, times: Times, seed: int) -> Split:
        """Validation begins early enough for some of it to have finished when the first test message is forecast."""
        posted_at, usable = messages.posted_at, messages.scored & ~messages.is_earliest
        role = np.where(messages.is_earliest, "history", "train").astype(object)
        for share in HELD_OUT_SHARES:
            first_test = posted_at[usable][-max(MIN_HELD_OUT, round(share * usable.sum()))]
            known = np.flatnonzero(usable & (posted_at + times.horizon <= first_test + times.observe))
            if len(known) >= MIN_TRAIN + MIN_HELD_OUT:
                first_validation = known[-max(MIN_HELD_OUT, round(HELD_OUT_SHARES[0] * len(known)))]
                role[first_validation:] = "validation"
                role[posted_at >= first_test] = "later"
                role[(posted_at >= first_test) & messages.finished] = "test"
                return Split(role, np.zeros(len(role)), int(first_test + times.observe))
        raise CassimError(
            f"Only {len(known)} cascades finish before the latest ones begin, too few to train on the past and test on "
            "the future: shorten --horizon, or use --protocol random for cascades that overlap in time."
        )


class AtRandom(Protocol):
    name, test_view = "random", TEST_FOLD
    description = "Messages were split at random, which is optimistic since fitting saw later events of other messages"
    edges_description = f"and forecasts used only those derived from other messages, in {FOLDS} folds"

    def split(self, messages: Messages, times: Times, seed: int) -> Split:
        lots = draw_lots(messages.ids, seed)
        role = eight_one_one(np.full(len(lots), "train", object), messages.scored, lots)
        return Split(role, np.where(role == "test", TEST_FOLD, lots % FOLDS), times.end)

    def views(self, splits: pl.DataFrame) -> list[Array]:
        fold = splits["fold"].to_numpy()
        return [(fold != hidden) & (fold != TEST_FOLD) for hidden in range(FOLDS + 1)] + super().views(splits)


class AsInPaper(Protocol):
    name, selects_by_outcome = "paper", True
    description = (
        "As in the CasSIM paper, messages were chosen by their outcome and, after a history for the profiles, "
        "split 8:1:1 at random, which is optimistic"
    )
    edges_description = "using only the history"

    def split(self, messages: Messages, times: Times, seed: int) -> Split:
        role = np.select([messages.is_earliest, messages.scored], ["history", "train"], "unused").astype(object)
        return Split(
            eight_one_one(role, messages.scored, draw_lots(messages.ids, seed)), np.zeros(len(role)), times.end
        )

    def views(self, splits: pl.DataFrame) -> list[Array]:
        return [splits["role"].is_in(["history", "flawed"]).to_numpy(writable=True)]


PROTOCOLS = {protocol.name: protocol for protocol in (ByTime(), AtRandom(), AsInPaper())}


@dataclass(frozen=True)
class Plan:
    """The protocol and the windows of one run."""

    protocol: str
    observe: str
    horizon: str
    min_observed: int
    microseconds: Times

    @property
    def rules(self) -> Protocol:
        return PROTOCOLS[self.protocol]


def draw_lots(ids: pl.Series, seed: int) -> Array:
    """From the ids, so that a message keeps its lot when others are added."""
    return np.array([zlib.crc32(f"{seed}:{name}".encode()) for name in ids])


def eight_one_one(role: Array, scored: Array, lots: Array) -> Array:
    usable = np.flatnonzero(scored & (role == "train"))
    usable = usable[np.argsort(lots[usable], kind="stable")]
    tenth = max(MIN_HELD_OUT, len(usable) // 10)
    role[usable[:tenth]], role[usable[tenth : 2 * tenth]] = "test", "validation"
    return role
