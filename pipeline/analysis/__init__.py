"""The user analysis of the paper's section 4; `analyse` runs all of it."""

from cassim.pipeline.analysis.stage import Analysis, analyse

__all__ = ["Analysis", "analyse"]
