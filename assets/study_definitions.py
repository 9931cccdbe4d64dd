"""The benchmark's code location. Its settings come from `CASSIM_STUDY_CONFIG` and the `CASSIM_<NAME>` variables."""

import os

from cassim.assets.study import study_definitions
from cassim.pipeline.settings import gather
from cassim.pipeline.study.settings import StudySettings

defs = study_definitions(gather(StudySettings, os.environ.get("CASSIM_STUDY_CONFIG")))
