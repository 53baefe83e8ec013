"""One video file and the JSON file that describes it."""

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

# What should be found if the process is killed.
_UNFINISHED = {"frames": None, "empty": None, "broken": True, "error": "the recording was not finished"}


class Clip:
    """Once it has begun, a failure warns and marks it broken, but never raises.

    Frames go to a draft, which takes the path as soon as it plays. Until then an old video and its description stay.
    On Windows that is only once the clip is finished.
    """

    def __init__(self, path: Path, encoding: type[Encoder], fps: float, facts: dict[str, Any]) -> None:
        self.path = path
        self.facts = {**facts, "fps": fps, "encoder": encoding.version()}
        self.frames = 0
        self.finished = False
        self._encoding, self._fps = encoding, fps
        self._encoder: Encoder | None = None
        self._error: str | None = None
        self._target = path  # behind any links
        self._file: BinaryIO | None = None  # the encoder writes through its own, and this one follows the renaming
        self._in_place = False
        self._whole_bytes = 0  # the file's length after the last write that succeeded
        self._process = os.getpid()

    def begin(self) -> None:
        writable_target(description_path(self.path), "record to")
        self._target = writable_target(self.path, "record to")
        self._describe(**_UNFINISHED)

    def add(self, draw: Callable[[], Picture]) -> None:
        if self.finished or os.getpid() != self._process:
            return
        with self.guarded():
            picture = draw()
            if self._file is None:
                self._file = open_draft(draft_beside(self._target), self._target)
            if self._encoder is None:
                self._encoder = self._encoding(Path(self._file.name), self._fps, picture)
            self._encoder.write(picture)
            self.frames += 1
            self._whole_bytes = os.fstat(self._file.fileno()).st_size
            if self.frames > self._encoding.HELD_BACK and not self._in_place and paths.RENAMES_OPEN_FILES:
                self._take_the_path(self._file)

    def _take_the_path(self, file: BinaryIO) -> None:
        if os.path.exists(file.name):  # Ctrl-C may have come just after the renaming
            put_in_place(file, self._target)
        self._in_place = True
        self._describe(**_UNFINISHED)

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._error is None:
                self._error = f"{type(error).__name__}: {error}"
                self.finished = False  # so that a failure in finishing is described too
                self.finish()
                message = f"{self.path} is broken, and ends after {self.frames} frames: {self._error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)

    def finish(self) -> None:
        if self.finished:
            return
        self.finished = True
        encoder, self._encoder = self._encoder, None
        if os.getpid() != self._process:
            # A forked child must never free the encoder, because PyAV would then write an ending to the parent's file.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(encoder))
            return
        file, self._file = self._file, None
        if file is not None:
            with self.guarded(), file:
                self._close(encoder, file)
        with self.guarded():
            frames = self.frames if self._in_place else 0
            self._describe(frames=frames, empty=not frames, broken=self._error is not None, error=self._error)

    def _close(self, encoder: Encoder | None, file: BinaryIO) -> None:
        try:
            if encoder is not None:
                encoder.close()
            if self.frames and not self._in_place:
                self._take_the_path(file)
        except OSError:
            if not file.closed:
                file.truncate(self._whole_bytes)  # a full disk leaves half a frame, which stops a decoder
            raise
        finally:
            file.close()
            Path(file.name).unlink(missing_ok=True)

    def _describe(self, **outcome: Any) -> None:
        if self._in_place or not self.path.is_file():
            text = json.dumps(self.facts | outcome, default=int)  # a seed may be a NumPy integer
            replace_text(description_path(self.path), text + "\n", "record to")


def description_path(video: Path) -> Path:
    """The whole name is kept, so that run.mp4 and run.gif neither share run.json nor overwrite the user's."""
    return video.with_name(f"{video.name}.json")
