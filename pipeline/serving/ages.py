"""How old each live message is taken to be. Times are microseconds.

A message has the age that it has at the end of the live data, or at `--at`. `--age` cuts every message at one age,
except one that is plainly younger. Data whose shares all stop at one age is read as if `--age` had named it.
"""

from datetime import UTC, datetime

import numpy as np

from cassim.model.data.cascades import Cascades
from cassim.model.data.ragged import Array, row_of

SLACK = 0.1  # two ages within this share of each other count as the same
STRAGGLERS = 0.02  # the largest share of the events that can be late through a wrong clock
FEWEST_STRAGGLERS = 3  # however little data there is
USUAL_PAUSES = 20  # a silence is compared with the longest of this many pauses before it
SILENCE_FACTOR = 5
CUT_MESSAGES = 3  # this many messages that stop at the same age show that the data was cut there
BUSY_EVENTS = 5  # this many events of other messages just before the end show that it was cut off there


def event_times(cascades: Cascades) -> Array:
    return np.sort(cascades.posted_at[row_of(cascades.ptr)] + cascades.delay)


def steady_end(times: Array) -> int:
    """The last of the sorted times, not counting a few that come long after all the others."""
    pauses = np.diff(times)
    most = max(FEWEST_STRAGGLERS, int(STRAGGLERS * len(times)))
    for last in range(max(USUAL_PAUSES, len(pauses) - most), len(pauses)):
        if pauses[last] > SILENCE_FACTOR * pauses[last - USUAL_PAUSES : last].max() > 0:
            return int(times[last])
    return int(times[-1])


def common_cut(last_delays: Array, elapsed: Array) -> int | None:
    """The age at which the shares of several older messages stop, if no message has a later one."""
    longest = int(last_delays.max())
    stops_there = (last_delays >= (1 - SLACK) * longest) & (elapsed > (1 + SLACK) * longest)
    return longest if longest > 0 and stops_there.sum() >= CUT_MESSAGES else None


def is_plainly_younger(cascades: Cascades, elapsed: Array, age: int) -> Array:
    """Silence at the end of the data may just be silence, unless others were busy up to it or `age` is yet to come."""
    missing, times = age - elapsed, event_times(cascades)
    just_before = len(times) - np.searchsorted(times, cascades.posted_at + elapsed - missing, side="right")
    own = cascades.sizes - cascades.sizes_at(np.arange(len(elapsed)), elapsed - missing)
    is_to_come = cascades.posted_at + age > datetime.now(UTC).timestamp() * 1e6
    return (missing > SLACK * age) & ((just_before - own >= BUSY_EVENTS) | is_to_come)
