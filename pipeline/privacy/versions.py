"""Forgetting within a stored version."""

import numpy as np
import polars as pl

from cassim.model.cascades import pair_keys
from cassim.model.erasure import erase, written_by
from cassim.model.storage import world_to_arrays
from cassim.pipeline.privacy.forgotten import LIST, Forgotten, Removal
from cassim.pipeline.serve.versions import Version, rewrite_version


def messages_by(version: Version, users: pl.Series) -> pl.Series:
    theirs = written_by(version.world, mask_of(version, users))
    return version.messages.filter(theirs[version.messages["message"].to_numpy()])["message_id"]


def mask_of(version: Version, users: pl.Series) -> np.ndarray:
    return version.user_ids.is_in(users.implode()).fill_null(False).to_numpy()


def forget_in_version(version: Version, forgotten: Forgotten, removal: Removal, shares: pl.DataFrame) -> None:
    """`shares` has the `message_id` and `user_id` of single shares to take out."""
    users, index = mask_of(version, removal.users), version.messages
    messages = np.zeros(len(version.world.fold), bool)
    messages[index.filter(pl.col("message_id").is_in(removal.messages.implode()))["message"].to_numpy()] = True
    shares = shares.join(index, on="message_id")
    files: dict[str, object] = {}
    if users.any() or messages.any() or len(shares):
        pairs = pair_keys(shares["message"].to_numpy(), version.index_of(shares["user_id"]))
        # The world goes first: should this be cut short, the ids are still there to find it by.
        files = {
            "world.safetensors": world_to_arrays(erase(version.world, users, messages, pairs)),
            "topics.parquet": removal.apply(version.load("topics").lazy()),
            "messages.parquet": removal.apply(index.lazy()),
            "users.parquet": version.user_ids.set(pl.Series(users), None).to_frame(),
        }
    if files or version.forgotten.digest != forgotten.digest or "incoming" in version.manifest:
        rewrite_version(version, files | {LIST: forgotten.table})
