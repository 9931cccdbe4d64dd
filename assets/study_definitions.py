"""The benchmark's code location. Its settings come from `CASSIM_STUDY_CONFIG` and the `CASSIM_<NAME>` variables."""

import os

from cassim.assets.benchmark import benchmark_definitions
from cassim.pipeline.benchmark.settings import BenchmarkSettings
from cassim.pipeline.settings import gather

defs = benchmark_definitions(gather(BenchmarkSettings, os.environ.get("CASSIM_STUDY_CONFIG")))
