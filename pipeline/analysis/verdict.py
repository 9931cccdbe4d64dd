"""The plain answer: does the data show topic-specific susceptibility and influence?"""

from typing import Any

LEVEL = 0.025  # one-sided, to match the 95% intervals
FEWEST_PERMUTATIONS = round(1 / LEVEL) - 1
FEWEST_USERS = 30
FEWEST_MOVABLE = 30
ROLES = {"SP": "susceptibility", "IP": "influence"}


def too_little_data(reason: str) -> dict[str, str]:
    sentence = f"There is too little data to tell whether susceptibility and influence depend on the topic: {reason}."
    return {"finding": "too_little_data", "verdict": sentence}


def verdict(measures: list[dict[str, Any]], movable: int, permutations: int) -> dict[str, str]:
    """A `finding` (shown, not_shown or too_little_data) and its sentence, by the exposure-preserving null."""
    testable = [row for row in measures if row["users"] >= FEWEST_USERS and row["exposure_null"]["effect"] is not None]
    if not testable:
        return too_little_data(f"fewer than {FEWEST_USERS} users passed messages along known edges on two topics")
    if movable < FEWEST_MOVABLE:
        return too_little_data(f"fewer than {FEWEST_MOVABLE} messages come from authors who post on several topics")
    if permutations < FEWEST_PERMUTATIONS:
        return too_little_data(f"the test needs at least {FEWEST_PERMUTATIONS} permutations, and had {permutations}")

    def p_value(row: dict[str, Any]) -> float:
        return row["exposure_null"]["adjusted_p_value"]

    tested = {ROLES[row["measure"]]: None for row in testable}
    shown = {ROLES[row["measure"]]: None for row in testable if p_value(row) <= LEVEL}
    best = min(testable, key=p_value)
    evidence = (
        f"{best['measure']}@{best['k']} is {best['observed']:.3f}, against {best['exposure_null']['mean']:.3f} "
        f"with topics shuffled among each author's messages (p = {p_value(best):.2g})"
    )
    if shown:
        claim = f"shows topic-specific {' and '.join(shown)}"
        claim += "".join(f", but not {role}" for role in tested if role not in shown)
    else:
        claim = f"does not show topic-specific {' or '.join(tested)}"
    untested = "".join(
        f"; there is too little data to tell for {role}" for role in ROLES.values() if role not in tested
    )
    return {"finding": "shown" if shown else "not_shown", "verdict": f"This data {claim}: {evidence}{untested}."}
