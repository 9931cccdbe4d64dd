"""Reading versions that were stored in earlier formats. Their files stay as they are, and are upgraded in memory.

Format 2 added to the manifest how the data was read, and gave the naive forecaster a growth curve for each size.
"""

from typing import Any

import numpy as np

from cassim.model.arrays import Arrays

FORMAT = 2


def upgrade_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    if manifest["format"] >= FORMAT:
        return manifest
    return manifest | {
        "date_order": manifest["settings"]["date_order"],
        "had_posts": False,  # unknown, so a lone table of shares is read as it always was
        "min_observed": manifest["metrics"]["min_observed"],
    }


def upgrade_weights(weights: Arrays, manifest: dict[str, Any]) -> Arrays:
    if manifest["format"] >= FORMAT:
        return weights
    if "naive/growth" in weights:  # one curve for cascades of every size
        weights = weights | {"naive/growth": weights["naive/growth"][None], "naive/sizes": np.array([1])}
    return weights
