"""Writes users' files atomically, so that an existing file is either replaced completely or left as it was.

The data goes to a draft, which is a temporary file in the same folder, and the draft is then renamed to the target.
"""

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

# Windows cannot rename a file that is still open.
RENAMES_OPEN_FILES = os.name != "nt"


def replace_file(path: FilePath, write: Callable[[BinaryIO], object], verb: str = "write") -> None:
    """Call `write` on a draft, and then move the draft to `path`. It keeps the permissions of any old file.

    The old file may be read-only, except on Windows. The message of an OSError starts with "cannot <verb> <path>".
    """
    target = _checked_target(path, verb)
    draft, already_handling = draft_beside(target), sys.exception()
    try:
        with open_draft(draft, target) as file:
            write(file)
            put_in_place(file, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        cause = error.__context__
        # After Ctrl-C, a library may raise a second error while it cleans up. Report the interrupt in that case.
        while cause is not None and cause is not already_handling:
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
            cause = cause.__context__
        if isinstance(error, OSError) and error.strerror:
            raise _error_about(error, path, verb) from None
        raise


def replace_text(path: FilePath, text: str, verb: str = "write") -> None:
    """Write `text` to `path` in UTF-8, atomically."""
    replace_file(path, lambda file: file.write(text.encode()), verb)


def writable_target(path: FilePath, verb: str = "write") -> Path:
    """Return `path` with its links resolved, or raise OSError unless a file can be written there.

    Call this before long work, so that a bad path fails early. It refuses a read-only file, and leaves no file behind.
    """
    target = _checked_target(path, verb)
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"cannot {verb} {os.fspath(path)}: it is read-only")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise _error_about(error, path, verb) from None
    return target


def draft_beside(target: Path) -> Path:
    """Return a random hidden path in the target's folder. A rename within one folder is atomic."""
    return target.with_name(f".{secrets.token_hex(8)}.tmp")


def open_draft(draft: Path, target: Path) -> BinaryIO:
    """Create the draft and open it for writing, with the permissions of the target if that exists."""
    file = draft.open("xb")
    # On Windows the only permission is the read-only flag, and copying it would prevent removing the draft.
    if os.name != "nt":
        with contextlib.suppress(OSError):  # There may be no old file, or no permissions on this file system.
            shutil.copymode(target, draft)
    return file


def put_in_place(draft: BinaryIO, target: Path) -> None:
    """Sync the draft to disk and rename it to the target.

    If `RENAMES_OPEN_FILES` is true, the file stays open and can still be written. Otherwise it is closed first.
    """
    draft.flush()
    os.fsync(draft.fileno())
    if not RENAMES_OPEN_FILES:
        draft.close()
    os.replace(draft.name, target)


def _checked_target(path: FilePath, verb: str) -> Path:
    """Return `path` with its links resolved, or raise OSError unless it can name a regular file."""
    target, prefix = Path(os.path.realpath(path)), f"cannot {verb} {os.fspath(path)}"
    try:
        in_folder, is_special = target.parent.is_dir(), target.exists() and not target.is_file()
    except OSError as error:
        raise _error_about(error, path, verb) from None
    if not in_folder:
        raise FileNotFoundError(f"{prefix}: its folder does not exist")
    if is_special:
        raise FileExistsError(f"{prefix}: it exists, and is not a regular file")
    # Check the original path, because Path and realpath drop a trailing "/", "." or "..".
    if os.path.basename(path) in ("", os.curdir, os.pardir):
        raise IsADirectoryError(f"{prefix}: it names a folder, not a file")
    return target


def _error_about(error: OSError, path: FilePath, verb: str) -> OSError:
    """Return an error of the same type and errno whose message names the user's path instead of the draft's."""
    reworded = type(error)(f"cannot {verb} {os.fspath(path)}: {error.strerror}")
    reworded.errno = error.errno
    return reworded
