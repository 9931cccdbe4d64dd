"""The benchmark's code location. Its settings come from `CASSIM_STUDY_CONFIG` and the `CASSIM_<NAME>` variables."""

import os

from cassim.assets.benchmark import benchmark_definitions
from cassim.assets.logs import hide_debug_lines
from cassim.pipeline.benchmark.settings import BenchmarkSettings
from cassim.pipeline.settings import gather

hide_debug_lines()
defs = benchmark_definitions(gather(BenchmarkSettings, os.environ.get("CASSIM_STUDY_CONFIG")))
