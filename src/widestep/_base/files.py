"""Defines the file format of everything that widestep saves.

A file is an uncompressed .npz that holds a kind, a format version, a JSON header and named arrays. It holds no pickle.
"""

import contextlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from widestep._base.archives import read_arrays, write_arrays
from widestep._base.paths import FilePath, replace_file

Arrays = dict[str, np.ndarray]


class Stored:
    """A base class for objects that are saved, loaded and pickled as a JSON header and named arrays.

    A subclass sets `_KIND`, the name by which `load` finds it, and `_FORMAT_VERSION`, the version that it writes. It
    implements `_parts` and `_from_parts`.
    """

    _KIND: ClassVar[str]
    _FORMAT_VERSION: ClassVar[int]
    _kinds: ClassVar[dict[str, type["Stored"]]] = {}

    def __init_subclass__(cls) -> None:
        Stored._kinds.setdefault(cls._KIND, cls)

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        """Return the header, which must be JSON-serializable, and the arrays."""
        raise NotImplementedError

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        """Rebuild an object from its header and arrays. They may come from a damaged file, so check all of them."""
        raise NotImplementedError

    def _lock_for_saving(self) -> contextlib.AbstractContextManager[object]:
        """Return a lock that keeps other threads from changing the arrays of `_parts` while they are written."""
        return contextlib.nullcontext()

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild, (self._KIND, self._FORMAT_VERSION, *self._parts())

    def save(self, path: FilePath) -> None:
        """Write this object to a file that `widestep.load` can read.

        Saving is atomic: an existing file is either replaced completely or left as it was.

        Args:
            path: The file to write, in a folder that exists. No suffix is added.

        Raises:
            OSError: If the file cannot be written.
            TypeError: If the object holds something that cannot be stored without pickle.
        """
        with self._lock_for_saving():
            header, arrays = self._parts()
            labels = {"kind": self._KIND, "format_version": self._FORMAT_VERSION, "header": json.dumps(header)}
            entries = {name: np.array(label) for name, label in labels.items()} | arrays
            replace_file(path, lambda file: write_arrays(file, entries), "save")


def parts_of(stored: Stored) -> tuple[dict[str, Any], Arrays]:
    """Return the object's header and arrays. The arrays are not copies."""
    return stored._parts()


def kind_of(stored: Stored) -> str:
    """Return the kind that the object is saved as, such as "policy"."""
    return stored._KIND


def require_readable_version(what: str, version: object, newest: int) -> None:
    """Raise ValueError unless `version` is an int from 1 to `newest`."""
    if type(version) is not int or version < 1:
        raise ValueError(f"the {what} has no valid format version")
    if version > newest:
        raise ValueError(f"the {what} has format version {version}, newer than this widestep's {newest}: upgrade it")


def rebuild(kind: str, version: int, header: dict[str, Any], arrays: Arrays) -> Any:
    """Rebuild a stored object from its parts, or raise ValueError if they are damaged or of a newer format.

    Pickles refer to this function by name, so its name and arguments must stay compatible.
    """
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
    """Read a snapshot, rollout, policy, network, agent or study from a file that its `save` method wrote.

    Loading runs no code from the file.

    Args:
        path: The file to read.

    Returns:
        An object of the kind that was saved.

    Raises:
        OSError: If the file does not exist or cannot be opened.
        ValueError: If the file is damaged, is not a widestep file, or has a newer format than this widestep reads.

    Examples:
        >>> import tempfile
        >>> import numpy as np
        >>> import widestep
        >>> policy = widestep.MLPPolicy([(np.ones((2, 4)), np.zeros(2))])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     policy.save(f"{folder}/policy.npz")
        ...     widestep.load(f"{folder}/policy.npz")
        MLPPolicy(4-2, tanh)
    """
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


def require_layout(arrays: Mapping[str, np.ndarray], name: str, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return `arrays[name]`, or raise ValueError if it has another shape or dtype."""
    array = arrays[name]
    if array.shape != shape or array.dtype != dtype:
        raise ValueError(f"{name} is {array.dtype} of shape {array.shape}, not {np.dtype(dtype)} of shape {shape}")
    return array
