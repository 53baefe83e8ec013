"""The one file format: an uncompressed .npz with a kind, a format version and a JSON header, and no pickle."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from widestep._base.archives import read_arrays, write_arrays
from widestep._base.paths import FilePath, replace_file

Arrays = dict[str, np.ndarray]


class Stored:
    """Something that is saved, loaded and pickled as a header and named arrays."""

    _KIND: ClassVar[str]
    _FORMAT_VERSION: ClassVar[int]
    _kinds: ClassVar[dict[str, type["Stored"]]] = {}

    def __init_subclass__(cls) -> None:
        Stored._kinds.setdefault(cls._KIND, cls)

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        raise NotImplementedError

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        """Trusts nothing: the parts may come from a damaged file."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild, (self._KIND, self._FORMAT_VERSION, *self._parts())

    def save(self, path: FilePath) -> None:
        """Write a file for `widestep.load`. Any old file is replaced whole or not at all."""
        header, arrays = self._parts()
        labels = {"kind": self._KIND, "format_version": self._FORMAT_VERSION, "header": json.dumps(header)}
        entries = {name: np.array(label) for name, label in labels.items()} | arrays
        replace_file(path, lambda file: write_arrays(file, entries), "save")


def parts_of(stored: Stored) -> tuple[dict[str, Any], Arrays]:
    """Its header and its arrays, which are not copies."""
    return stored._parts()


def kind_of(stored: Stored) -> str:
    return stored._KIND


def require_readable_version(what: str, version: Any, newest: int) -> None:
    if type(version) is not int or version < 1:
        raise ValueError(f"the {what} has no valid format version")
    if version > newest:
        raise ValueError(f"the {what} has format version {version}, newer than this widestep's {newest}: upgrade it")


def rebuild(kind: str, version: int, header: dict[str, Any], arrays: Arrays) -> Any:
    """Pickles name this function."""
    if kind not in Stored._kinds:
        raise ValueError(f"its kind is {kind!r}, which is none of {', '.join(Stored._kinds)}")
    cls = Stored._kinds[kind]
    require_readable_version(kind, version, cls._FORMAT_VERSION)
    try:
        return cls._from_parts(header, arrays)
    except KeyError as error:
        raise ValueError(f"the {kind} is damaged: it lacks {error}") from None
    except (TypeError, ValueError, IndexError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"the {kind} is damaged: {error}") from None


def load(path: FilePath) -> Any:
    """Read a snapshot, a rollout, a policy, an agent or a study that `save` wrote."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise ValueError("it is not a regular file")
        arrays = read_arrays(path)
        if not {"kind", "format_version", "header"} <= arrays.keys():
            raise ValueError("it is not a widestep file: it has no kind and format version")
        kind, version, header = (arrays.pop(label).item() for label in ("kind", "format_version", "header"))
        return rebuild(str(kind), version, json.loads(str(header)), arrays)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None


def require_layout(arrays: Mapping[str, Any], name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    array = arrays[name]
    if array.shape != shape or array.dtype != dtype:
        raise ValueError(f"{name} is {array.dtype} of shape {array.shape}, not {np.dtype(dtype)} of shape {shape}")
    return array
