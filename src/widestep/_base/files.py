"""The one file format: an uncompressed .npz with a kind, a format version and a JSON header, and no pickle."""

import contextlib
import json
import math
import os
import secrets
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np

from widestep._base.paths import FilePath, writable_target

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
        for name, array in arrays.items():
            if array.dtype.hasobject:
                raise TypeError(f"{name} holds Python objects, which cannot be saved without pickle")
        entries: dict[str, Any] = {
            "kind": self._KIND,
            "format_version": self._FORMAT_VERSION,
            "header": json.dumps(header),
            **arrays,
        }
        target = writable_target(path, "save")
        temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
        try:
            with temporary.open("xb") as file:
                with contextlib.suppress(OSError):  # there is no old file, or the file system has no modes
                    shutil.copymode(target, temporary)
                np.savez(file, **entries)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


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
    """Read a snapshot, a rollout or a policy that `save` wrote."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise ValueError("it is not a regular file")
        arrays = _read_arrays(path)
        if not {"kind", "format_version", "header"} <= arrays.keys():
            raise ValueError("it is not a widestep file: it has no kind and format version")
        kind, version, header = (arrays.pop(label).item() for label in ("kind", "format_version", "header"))
        return rebuild(str(kind), version, json.loads(str(header)), arrays)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None


def _read_arrays(path: FilePath) -> Arrays:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                if _promised_members(file) != min(len(members), 0xFFFF):
                    raise ValueError("some of its arrays are missing")
                if any(member.compress_type != zipfile.ZIP_STORED for member in members):
                    raise ValueError("it is compressed")
                if sum(member.file_size for member in members) > os.fstat(file.fileno()).st_size:
                    raise ValueError("it claims more data than it holds")
                return {member.filename.removesuffix(".npy"): _read_array(archive, member) for member in members}
        except MemoryError:
            raise
        except Exception as error:  # zipfile and NumPy's header parser raise a dozen types between them
            raise ValueError(f"it is cut off, damaged or not a widestep file ({error})") from None


def _promised_members(file: BinaryIO) -> int:
    """The count in the archive's last record. No checksum covers the directory, and zipfile does not count it."""
    file.seek(-12, os.SEEK_END)
    return int.from_bytes(file.read(2), "little")


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        if np.lib.format.read_magic(stream) != (1, 0):
            raise ValueError(f"{member.filename} has an unknown layout")
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        claimed = math.prod(shape) * dtype.itemsize
        if claimed != member.file_size - stream.tell() or not dtype.itemsize:
            raise ValueError(f"{member.filename} claims {claimed} bytes of data, but holds a different amount")
    with archive.open(member) as stream:  # anew, because seeking can switch the checksum off
        return np.lib.format.read_array(stream, allow_pickle=False)


def require_layout(arrays: Mapping[str, Any], name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    array = arrays[name]
    if array.shape != shape or array.dtype != dtype:
        raise ValueError(f"{name} is {array.dtype} of shape {array.shape}, not {np.dtype(dtype)} of shape {shape}")
    return array
