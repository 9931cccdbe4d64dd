"""A world as named arrays, which is how it is stored, and back."""

from dataclasses import asdict
from typing import Any, get_type_hints

import numpy as np

from cassim.model.data.arrays import Arrays
from cassim.model.data.graph import Graph
from cassim.model.data.history import History
from cassim.model.data.profiles import Profiles
from cassim.model.data.world import Task, World


def world_to_arrays(world: World) -> Arrays:
    arrays = {f"task/{name}": np.array([value]) for name, value in asdict(world.task).items()}
    parts = {"history": world.history, "profiles": world.profiles, "fold": world.fold}
    for name, part in (parts | {f"graph{i}": graph for i, graph in enumerate(world.graphs)}).items():
        arrays |= flatten(name, part)
    return arrays


def world_from_arrays(arrays: Arrays) -> World:
    task = Task(
        **{name.removeprefix("task/"): value.item() for name, value in arrays.items() if name.startswith("task/")}
    )
    count = sum(name.endswith("/followees/ptr") for name in arrays)
    graphs = tuple(restore(f"graph{i}", Graph, arrays) for i in range(count))
    return World(
        task, restore("history", History, arrays), graphs, restore("profiles", Profiles, arrays), arrays["fold"]
    )


def flatten(name: str, value: Any) -> Arrays:
    if isinstance(value, np.ndarray):
        return {name: value}
    return {
        key: array
        for field in value._fields
        for key, array in flatten(f"{name}/{field}", getattr(value, field)).items()
    }


def restore(name: str, kind: Any, arrays: Arrays) -> Any:
    if name in arrays:
        return arrays[name]
    return kind(*(restore(f"{name}/{field}", hint, arrays) for field, hint in get_type_hints(kind).items()))
