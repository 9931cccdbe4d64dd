"""Named arrays: the form in which everything learned is kept."""

from cassim.model.ragged import Array

Arrays = dict[str, Array]


def nest(name: str, arrays: Arrays) -> Arrays:
    return {f"{name}/{key}": value for key, value in arrays.items()}


def part_of(arrays: Arrays, name: str) -> Arrays:
    prefix = f"{name}/"
    return {key.removeprefix(prefix): value for key, value in arrays.items() if key.startswith(prefix)}
