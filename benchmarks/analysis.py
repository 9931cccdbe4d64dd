"""The user analysis with its null models, beside SP@K and IP@K in plain Python, on simulated data."""

import sys

from benchmarks.measure import measure, show
from cassim.pipeline.analysis import analyse
from cassim.pipeline.simulate.simulator import simulate
from tests.plain_analysis import inputs, plain_patterns

PERMUTATIONS = 199


def time_analysis(tables):
    shares = len(tables[1])
    label = f"analysis of {shares:,} shares, {PERMUTATIONS} permutations, 2 periods"
    return measure(label, lambda: analyse(*tables, permutations=PERMUTATIONS), shares, "shares")


def main():
    small = inputs(simulate(texts=False))
    analyse(*small, permutations=1)  # compile first
    plain = measure("plain Python, one K, no null model", lambda: plain_patterns(*small, k=3), len(small[1]), "shares")
    show([plain, time_analysis(small)])
    users, messages = (200_000, 110_000) if "--large" in sys.argv else (30_000, 16_000)
    show([time_analysis(inputs(simulate(users=users, messages=messages, mean_follows=30, topics=25, texts=False)))])


if __name__ == "__main__":
    main()
