"""The files that users ask us to write."""

import os
import tempfile
from pathlib import Path

FilePath = str | os.PathLike[str]


def writable_target(path: FilePath, verb: str = "write") -> Path:
    """The file that `path` leads to, or an OSError of the form "cannot <verb> <path>". Nothing is left behind."""
    target, refusal = Path(os.path.realpath(path)), f"cannot {verb} {os.fspath(path)}"
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{refusal}: its folder does not exist")
    if target.exists() and not target.is_file():
        raise FileExistsError(f"{refusal}: it exists, and is not a regular file")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"{refusal}: it is read-only")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise type(error)(f"{refusal}: {error.strerror}") from None
    return target
