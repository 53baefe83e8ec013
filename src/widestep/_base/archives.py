"""Named arrays in an uncompressed .npz. What can be written can be read, and reading trusts nothing."""

import math
import os
import sys
import zipfile
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from widestep._base.paths import FilePath

_LONGEST_HEADER = 2**18  # bytes that describe an array: enough for a record of some thousands of fields
_SHAPE_ROOM = 2**11  # of those, what is not the dtype


def write_arrays(file: BinaryIO, arrays: Mapping[str, np.ndarray]) -> None:
    versions = {name: _npy_version(name, array.dtype) for name, array in arrays.items()}
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                npy.write_array(stream, array, versions[name], allow_pickle=False)


def _npy_version(name: str, dtype: np.dtype) -> tuple[int, int]:
    """The oldest that can describe the dtype."""
    if dtype.hasobject:
        raise TypeError(f"{name} holds Python objects, which cannot be saved without pickle")
    try:
        description = repr(dtype.descr)
        same = npy.descr_to_dtype(npy.dtype_to_descr(dtype)) == dtype
    except (TypeError, ValueError):  # its fields overlap, or are out of order
        same = False
    if not same or not dtype.itemsize:
        raise TypeError(f"{name} has the dtype {dtype}, which cannot be saved")
    length = len(description.encode()) + _SHAPE_ROOM
    if length > _LONGEST_HEADER:
        raise TypeError(f"{name} has a dtype with too many fields to be saved")
    return (3, 0) if not description.isascii() else (2, 0) if length >= 2**16 else (1, 0)


def read_arrays(path: FilePath) -> dict[str, np.ndarray]:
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
        version = npy.read_magic(stream)
        if version not in ((1, 0), (2, 0), (3, 0)):
            raise ValueError(f"{member.filename} has an unknown layout")
        # Version 3 is version 2 in UTF-8. Read as that, its fields have the wrong names but the right sizes.
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        try:
            shape, _, dtype = read_header(stream, max_header_size=_LONGEST_HEADER)
        except MemoryError:  # how Python's parser refuses deep nesting
            raise ValueError(f"{member.filename} has an unreadable header") from None
        claimed = math.prod(shape) * dtype.itemsize
        if claimed != member.file_size - stream.tell() or not dtype.itemsize:
            raise ValueError(f"{member.filename} claims {claimed} bytes of data, but holds a different amount")
    with archive.open(member) as stream:  # anew, because seeking can switch the checksum off
        array = npy.read_array(stream, allow_pickle=False, max_header_size=_LONGEST_HEADER)
    if not _is_unicode(array):
        raise ValueError(f"{member.filename} has text that is not Unicode")
    return array


def _is_unicode(array: np.ndarray) -> bool:
    """Of any text in it. NumPy makes strings of higher code points too, and Python cannot handle those."""
    if array.dtype.names:
        return all(_is_unicode(array[name]) for name in array.dtype.names)
    if array.dtype.kind != "U":
        return True
    return bool((np.frombuffer(array.tobytes(), f"{array.dtype.byteorder}u4") <= sys.maxunicode).all())
