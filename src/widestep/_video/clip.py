"""One video file and the JSON file that describes it."""

import contextlib
import ctypes
import json
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from widestep._video.encoders import Encoder, Picture


class Clip:
    """Once it has begun, a failure warns and marks it broken, but never raises."""

    def __init__(self, path: Path, encoding: type[Encoder], fps: float, facts: dict[str, Any]) -> None:
        self.path = path
        self.facts = {**facts, "fps": fps, "encoder": encoding.version()}
        self.frames = 0
        self.finished = False
        self._encoding, self._fps = encoding, fps
        self._encoder: Encoder | None = None
        self._error: str | None = None
        self._whole_bytes = 0  # the file's length after the last write that succeeded
        self._process = os.getpid()

    def begin(self) -> None:
        """Claim both files. The description is what should be found if the process is killed."""
        self._describe(frames=None, empty=None, broken=True, error="the recording was not finished")
        self.path.write_bytes(b"")

    def add(self, draw: Callable[[], Picture]) -> None:
        if self.finished or os.getpid() != self._process:
            return
        with self.guarded():
            picture = draw()
            if self._encoder is None:
                self._encoder = self._encoding(self.path, self._fps, picture)
            self._encoder.write(picture)
            self.frames += 1
            self._whole_bytes = self.path.stat().st_size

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
        with self.guarded():
            try:
                if encoder is not None:
                    encoder.close()
            except OSError:
                os.truncate(self.path, self._whole_bytes)  # a full disk leaves half a frame, which stops a decoder
                raise
            finally:
                if not self.frames:
                    self.path.unlink(missing_ok=True)
        with self.guarded():
            self._describe(frames=self.frames, empty=not self.frames, broken=self._error is not None, error=self._error)

    def _describe(self, **outcome: Any) -> None:
        text = json.dumps(self.facts | outcome, default=int)  # a seed may be a NumPy integer
        description_path(self.path).write_text(text + "\n")


def description_path(video: Path) -> Path:
    """The whole name is kept, so that run.mp4 and run.gif neither share run.json nor overwrite the user's."""
    return video.with_name(f"{video.name}.json")
