"""A file's arrays have one flat set of names. These give each part of an agent a prefix of its own."""

from widestep._base.files import Arrays


def nested(**parts: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for prefix, arrays in parts.items() for name, array in arrays.items()}


def within(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(f"{prefix}."): array for name, array in arrays.items() if name.startswith(f"{prefix}.")}
