"""The files that users ask us to write. An old one is replaced whole or not at all."""

import contextlib
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]
RENAMES_OPEN_FILES = os.name != "nt"


def replace_file(path: FilePath, write: Callable[[BinaryIO], object], verb: str = "write") -> None:
    """Let `write` fill a draft, which then takes the place and the permissions of any old file.

    The old file may be read-only, except on Windows. An OSError has the form "cannot <verb> <path>".
    """
    target = _target(path, verb)
    draft, earlier = draft_beside(target), sys.exception()
    try:
        with open_draft(draft, target) as file:
            write(file)
            put_in_place(file, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        cause = error.__context__
        while cause is not None and cause is not earlier:  # a library that Ctrl-C stops may then fail to tidy up
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
            cause = cause.__context__
        if isinstance(error, OSError) and error.strerror:
            raise _refusal(error, path, verb) from None
        raise


def replace_text(path: FilePath, text: str, verb: str = "write") -> None:
    replace_file(path, lambda file: file.write(text.encode()), verb)


def writable_target(path: FilePath, verb: str = "write") -> Path:
    """The file that `path` leads to, checked ahead of long work. It refuses a read-only file, and leaves nothing."""
    target = _target(path, verb)
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"cannot {verb} {os.fspath(path)}: it is read-only")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise _refusal(error, path, verb) from None
    return target


def draft_beside(target: Path) -> Path:
    """A hidden name in the same folder, from which a renaming is atomic."""
    return target.with_name(f".{secrets.token_hex(8)}.tmp")


def open_draft(draft: Path, target: Path) -> BinaryIO:
    file = draft.open("xb")
    if os.name != "nt":  # where the only mode is read-only, and would stop us from removing the draft
        with contextlib.suppress(OSError):  # there is no old file, or the file system has no modes
            shutil.copymode(target, draft)
    return file


def put_in_place(draft: BinaryIO, target: Path) -> None:
    """Where RENAMES_OPEN_FILES, whoever has the draft open may go on writing to it. Elsewhere this closes it."""
    draft.flush()
    os.fsync(draft.fileno())
    if not RENAMES_OPEN_FILES:
        draft.close()
    os.replace(draft.name, target)


def _target(path: FilePath, verb: str) -> Path:
    target, refusal = Path(os.path.realpath(path)), f"cannot {verb} {os.fspath(path)}"
    try:
        in_folder, taken = target.parent.is_dir(), target.exists() and not target.is_file()
    except OSError as error:
        raise _refusal(error, path, verb) from None
    if not in_folder:
        raise FileNotFoundError(f"{refusal}: its folder does not exist")
    if taken:
        raise FileExistsError(f"{refusal}: it exists, and is not a regular file")
    if os.path.basename(path) in ("", os.curdir, os.pardir):  # which Path and realpath drop
        raise IsADirectoryError(f"{refusal}: it names a folder, not a file")
    return target


def _refusal(error: OSError, path: FilePath, verb: str) -> OSError:
    """The same error, about the user's path and not about a draft's."""
    refusal = type(error)(f"cannot {verb} {os.fspath(path)}: {error.strerror}")
    refusal.errno = error.errno
    return refusal
