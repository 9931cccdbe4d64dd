"""The code location. Its settings come from `CASSIM_CONFIG` and the `CASSIM_<NAME>` variables."""

import os

from cassim.assets.build import standalone
from cassim.assets.logs import hide_debug_lines
from cassim.assets.ui import UI_VARIABLE
from cassim.pipeline.settings import Settings, gather

hide_debug_lines()
defs = standalone(gather(Settings), continues_served=UI_VARIABLE in os.environ)
