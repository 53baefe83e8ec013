"""Writes one video file, and the JSON metadata file beside it."""

import contextlib
import ctypes
import json
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from widestep._base import paths
from widestep._base.paths import draft_beside, open_draft, put_in_place, replace_text, writable_target
from widestep._video.encoders import Encoder, Picture

# The metadata says this until the clip is finished, so that it is accurate if the process is killed.
_UNFINISHED = {"frames": None, "empty": None, "broken": True, "error": "the recording was not finished"}


class Clip:
    """One video that is being recorded.

    After `begin`, a failure never raises. It gives a warning, ends the clip and marks it as broken in the metadata.

    Frames are written to a draft, a temporary file that is renamed to `path` as soon as it is playable. Until then, an
    older video at that path and its metadata are left alone. On Windows the rename waits until the clip is finished.
    """

    def __init__(self, path: Path, encoder_class: type[Encoder], fps: float, metadata: dict[str, Any]) -> None:
        self.path = path
        self.metadata = {**metadata, "fps": fps, "encoder": encoder_class.version()}
        self.frames = 0
        self.finished = False
        self._encoder_class, self._fps = encoder_class, fps
        self._encoder: Encoder | None = None
        self._error: str | None = None
        self._target = path  # `begin` resolves any symbolic links in it.
        # The encoder writes through a handle of its own. This one lets us sync and truncate the file after the rename.
        self._file: BinaryIO | None = None
        self._in_place = False
        self._intact_bytes = 0  # This is the file's length after the last successful write.
        self._process = os.getpid()

    def begin(self) -> None:
        """Check that the video and its metadata can be written, and mark the clip as unfinished."""
        writable_target(metadata_path(self.path), "record to")
        self._target = writable_target(self.path, "record to")
        self._write_metadata(**_UNFINISHED)

    def add(self, draw: Callable[[], Picture]) -> None:
        """Append the picture that `draw` returns. Do nothing if the clip is finished, or in a forked child."""
        if self.finished or os.getpid() != self._process:
            return
        with self.catching_errors():
            picture = draw()
            if self._file is None:
                self._file = open_draft(draft_beside(self._target), self._target)
            if self._encoder is None:
                self._encoder = self._encoder_class(Path(self._file.name), self._fps, picture)
            self._encoder.write(picture)
            self.frames += 1
            self._intact_bytes = os.fstat(self._file.fileno()).st_size
            if self.frames > self._encoder_class.BUFFERED_FRAMES and not self._in_place and paths.RENAMES_OPEN_FILES:
                self._move_into_place(self._file)

    def _move_into_place(self, file: BinaryIO) -> None:
        if os.path.exists(file.name):  # Ctrl-C may have stopped an earlier call just after the rename.
            put_in_place(file, self._target)
        self._in_place = True
        self._write_metadata(**_UNFINISHED)

    @contextlib.contextmanager
    def catching_errors(self) -> Iterator[None]:
        """Catch any exception in the block. The first one finishes the clip as broken, and gives a warning."""
        try:
            yield
        except Exception as error:
            if self._error is None:
                self._error = f"{type(error).__name__}: {error}"
                # If the error came from `finish` itself, run it again so that the metadata records the error.
                self.finished = False
                self.finish()
                outcome = f"ends after {self.frames} frames" if self._in_place else "was not written"
                message = f"{self.path} is broken, and {outcome}: {self._error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)

    def finish(self) -> None:
        """Close the video and write its final metadata. Later calls do nothing."""
        if self.finished:
            return
        self.finished = True
        encoder, self._encoder = self._encoder, None
        if os.getpid() != self._process:
            # Leak the encoder in a forked child. If it were freed, PyAV would write a trailer to the parent's file.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(encoder))
            return
        file, self._file = self._file, None
        if file is not None:
            with self.catching_errors(), file:
                self._close(encoder, file)
        with self.catching_errors():
            frames = self.frames if self._in_place else 0
            self._write_metadata(frames=frames, empty=not frames, broken=self._error is not None, error=self._error)

    def _close(self, encoder: Encoder | None, file: BinaryIO) -> None:
        """Close the encoder, and move the draft into place if it has any frames. Otherwise delete it."""
        try:
            if encoder is not None:
                encoder.close()
            if self.frames and not self._in_place:
                self._move_into_place(file)
        except OSError:
            if not file.closed:
                file.truncate(self._intact_bytes)  # A full disk leaves a partial frame, which stops a decoder.
            raise
        finally:
            file.close()
            Path(file.name).unlink(missing_ok=True)

    def _write_metadata(self, **status: Any) -> None:
        """Write the metadata file, unless it still belongs to an older video at this path."""
        if self._in_place or not self.path.is_file():
            text = json.dumps(self.metadata | status, default=int)  # A seed may be a NumPy integer.
            replace_text(metadata_path(self.path), text + "\n", "record to")


def metadata_path(video: Path) -> Path:
    """Return the path of a video's metadata file, such as run.mp4.json for run.mp4.

    The video's suffix is kept so that run.mp4 and run.gif do not share a file, or overwrite the user's own run.json.
    """
    return video.with_name(f"{video.name}.json")
