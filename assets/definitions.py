"""The code location. Its settings come from `CASSIM_CONFIG` and the `CASSIM_<NAME>` variables."""

from cassim.assets.build import standalone
from cassim.pipeline.settings import Settings, gather

defs = standalone(gather(Settings))
