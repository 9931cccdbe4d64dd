"""The code location. Its settings come from `CASSIM_CONFIG` and the `CASSIM_<NAME>` variables."""

from cassim.assets.build import build_definitions
from cassim.pipeline.settings import Settings, gather

defs = build_definitions(gather(Settings))
