"""Writes and reads named arrays as an uncompressed .npz file.

The writer refuses any array that the reader could not read back. The reader treats the file as untrusted.
"""

import math
import os
import sys
import zipfile
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from widestep._base.paths import FilePath

# The limit on an array's .npy header. It is enough for a structured dtype with a few thousand fields.
_MAX_HEADER_BYTES = 2**18
# The part of that limit that is reserved for everything but the dtype, such as the shape.
_HEADER_OVERHEAD_BYTES = 2**11


class _Archive(zipfile.ZipFile):
    """A zip file that is closed only by its `with` block."""

    def __del__(self) -> None:
        """Do nothing. If Ctrl-C has left a member open, another attempt to close would print a traceback."""


def write_arrays(file: BinaryIO, arrays: Mapping[str, np.ndarray]) -> None:
    """Write the arrays to an open file, or raise TypeError before writing if one of them cannot be saved."""
    versions = {name: _npy_version(name, array.dtype) for name, array in arrays.items()}
    with _Archive(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                npy.write_array(stream, array, versions[name], allow_pickle=False)


def _npy_version(name: str, dtype: np.dtype) -> tuple[int, int]:
    """Return the oldest .npy format version that can describe the dtype, or raise TypeError if none can."""
    if dtype.hasobject:
        raise TypeError(f"{name} holds Python objects, which cannot be saved without pickle")
    try:
        description = repr(dtype.descr)
        same = npy.descr_to_dtype(npy.dtype_to_descr(dtype)) == dtype
    except (TypeError, ValueError):  # The fields overlap, or are out of order.
        same = False
    if not same or not dtype.itemsize:
        raise TypeError(f"{name} has the dtype {dtype}, which cannot be saved")
    length = len(description.encode()) + _HEADER_OVERHEAD_BYTES
    if length > _MAX_HEADER_BYTES:
        raise TypeError(f"{name} has a dtype with too many fields to be saved")
    return (3, 0) if not description.isascii() else (2, 0) if length >= 2**16 else (1, 0)


def read_arrays(path: FilePath) -> dict[str, np.ndarray]:
    """Return the arrays of a file by name, or raise ValueError if the file is damaged or of another format."""
    with open(path, "rb") as file:
        try:
            with _Archive(file) as archive:
                members = archive.infolist()
                if _declared_member_count(file) != min(len(members), 0xFFFF):
                    raise ValueError("some of its arrays are missing")
                if any(member.compress_type != zipfile.ZIP_STORED for member in members):
                    raise ValueError("it is compressed")
                if sum(member.file_size for member in members) > os.fstat(file.fileno()).st_size:
                    raise ValueError("it claims more data than it holds")
                return {member.filename.removesuffix(".npy"): _read_array(archive, member) for member in members}
        except MemoryError:
            raise
        except Exception as error:  # zipfile and NumPy's header parser raise a dozen different types.
            raise ValueError(f"it is cut off, damaged or not a widestep file ({error})") from None


def _declared_member_count(file: BinaryIO) -> int:
    """Return the number of members that the zip file's end record declares.

    No checksum covers the zip directory, and zipfile does not compare it with this count. Without that comparison,
    damage to the directory could drop arrays unnoticed.
    """
    file.seek(-12, os.SEEK_END)
    return int.from_bytes(file.read(2), "little")


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """Read one array, after checking that its header does not ask for more memory than the member's size."""
    with archive.open(member) as stream:
        version = npy.read_magic(stream)
        if version not in ((1, 0), (2, 0), (3, 0)):
            raise ValueError(f"{member.filename} has an unknown layout")
        # Version 3 is version 2 encoded in UTF-8, and NumPy has no public reader for its header. Reading it as
        # version 2 garbles the field names, but only the sizes matter here.
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        try:
            shape, _, dtype = read_header(stream, max_header_size=_MAX_HEADER_BYTES)
        except MemoryError:  # Python's parser raises this for deeply nested input.
            raise ValueError(f"{member.filename} has an unreadable header") from None
        claimed = math.prod(shape) * dtype.itemsize
        if claimed != member.file_size - stream.tell() or not dtype.itemsize:
            raise ValueError(f"{member.filename} claims {claimed} bytes of data, but holds a different amount")
    # Open the member again, because seeking back to its start can disable zipfile's checksum.
    with archive.open(member) as stream:
        array = npy.read_array(stream, allow_pickle=False, max_header_size=_MAX_HEADER_BYTES)
    if not _is_unicode(array):
        raise ValueError(f"{member.filename} has text that is not Unicode")
    return array


def _is_unicode(array: np.ndarray) -> bool:
    """Return True if all text in the array consists of valid code points.

    NumPy also builds strings from code points beyond the Unicode range, which Python cannot handle.
    """
    if array.dtype.names:
        return all(_is_unicode(array[name]) for name in array.dtype.names)
    if array.dtype.kind != "U":
        return True
    return bool((np.frombuffer(array.tobytes(), f"{array.dtype.byteorder}u4") <= sys.maxunicode).all())
