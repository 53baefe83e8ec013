"""Streams pictures to .mp4, .gif and .cast files. Each file is playable even if it is never closed."""

import importlib
import json
from abc import ABC, abstractmethod
from fractions import Fraction
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from widestep._base.errors import import_extra
from widestep._env.text_frames import as_text

# A picture is a uint8 array of shape (height, width, 3), or lines of text. Only `CastEncoder` accepts text.
Picture = np.ndarray | str


class Encoder(ABC):
    """A writer of one video file. All of its pictures must have the size of `first`, which it does not write itself."""

    # The screen size, as (height, width) in pixels, that a picture is shrunk to fit unless the user gives a size.
    SCREEN_SIZE: ClassVar[tuple[int, int]] = (720, 1280)
    MAX_SIDE: ClassVar[int] = 8192
    MAX_FPS: ClassVar[int] = 1000
    # The number of frames that reach the file only when a later frame is written, or when the file is closed.
    BUFFERED_FRAMES: ClassVar[int] = 0

    @abstractmethod
    def __init__(self, path: Path, fps: float, first: Any) -> None: ...

    @classmethod
    @abstractmethod
    def version(cls) -> str:
        """Return the encoder's name and version, or raise ImportError if it is not installed."""

    @abstractmethod
    def write(self, picture: Any) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class _PyAVEncoder(Encoder):
    """A base class for the formats that FFmpeg encodes, through PyAV."""

    BUFFERED_FRAMES = 1
    FORMAT: ClassVar[str]
    CODEC: ClassVar[str]
    PIXEL_FORMAT: ClassVar[str]
    CODEC_OPTIONS: ClassVar[dict[str, str]] = {}
    FILE_OPTIONS: ClassVar[dict[str, str]] = {}

    def __init__(self, path: Path, fps: float, first: np.ndarray) -> None:
        self._av = importlib.import_module("av")
        options = {"flush_packets": "1", **self.FILE_OPTIONS}
        self._file = self._av.open(str(path), "w", format=self.FORMAT, container_options=options)
        rate = Fraction(fps).limit_denominator(1001)
        self._stream = self._file.add_stream(self.CODEC, rate=rate, options=dict(self.CODEC_OPTIONS))
        codec = self._stream.codec_context
        codec.height, codec.width = first.shape[:2]
        codec.pix_fmt = self.PIXEL_FORMAT
        codec.thread_count = 1  # Leave the other cores to training.
        self._count = 0

    @classmethod
    def version(cls) -> str:
        av = import_extra("av", "video", "recording .mp4 or .gif")
        if cls.CODEC not in av.codecs_available:
            raise ImportError(f"this build of PyAV lacks {cls.CODEC}, which its wheels have")
        libavcodec = ".".join(map(str, av.library_versions["libavcodec"]))
        return f"{cls.CODEC}, libavcodec {libavcodec}, PyAV {av.__version__}"

    def _encode(self, pixels: np.ndarray | tuple[np.ndarray, np.ndarray], pixel_format: str) -> None:
        frame = self._av.VideoFrame.from_ndarray(pixels, format=pixel_format)
        frame.pts, self._count = self._count, self._count + 1
        self._file.mux(self._stream.encode(frame))

    def close(self) -> None:
        try:
            self._file.mux(self._stream.encode(None))
        finally:
            self._file.close()


class Mp4Encoder(_PyAVEncoder):
    """An encoder of H.264 video.

    It uses no look-ahead and writes each frame as its own fragment, so that an unclosed file is playable. Closing it
    turns the fragments into an ordinary MP4.
    """

    FORMAT, CODEC, PIXEL_FORMAT = "mp4", "libx264", "yuv420p"
    CODEC_OPTIONS: ClassVar = {"preset": "veryfast", "tune": "zerolatency", "crf": "20", "colorspace": "smpte170m"}
    FILE_OPTIONS: ClassVar = {"movflags": "hybrid_fragmented+frag_every_frame+empty_moov+default_base_moof"}

    def __init__(self, path: Path, fps: float, first: np.ndarray) -> None:
        super().__init__(path, fps, _pad_to_even(first))

    def write(self, picture: np.ndarray) -> None:
        self._encode(_pad_to_even(picture), "rgb24")


class GifEncoder(_PyAVEncoder):
    """An encoder of GIFs. The whole file has one palette, so a frame stores only the pixels that changed."""

    FORMAT, CODEC, PIXEL_FORMAT = "gif", "gif", "pal8"
    MAX_FPS = 50  # Viewers play a faster GIF slowly.
    # The palette's last entry is transparent. No colour maps to it, so it also marks colours that are not yet mapped.
    _TRANSPARENT = 255

    def __init__(self, path: Path, fps: float, first: np.ndarray) -> None:
        super().__init__(path, fps, first)
        self._colours = _choose_palette(first, self._TRANSPARENT)
        self._palette = np.zeros((256, 4), np.uint8)  # The columns are alpha, red, green and blue.
        self._palette[: self._TRANSPARENT] = np.insert(self._colours, 0, 255, axis=1)
        # This maps each 24-bit colour to its nearest palette entry, and is filled in as new colours appear.
        self._palette_indices = np.full(1 << 24, self._TRANSPARENT, np.uint8)

    def write(self, picture: np.ndarray) -> None:
        codes = _pack_colours(picture)
        unseen = np.unique(codes[self._palette_indices[codes] == self._TRANSPARENT])
        for chunk in np.array_split(unseen, len(unseen) // 1024 + 1):
            self._palette_indices[chunk] = _distances(_unpack_colours(chunk), self._colours).argmin(axis=1)
        self._encode((self._palette_indices[codes], self._palette), "pal8")


class CastEncoder(Encoder):
    """An encoder of terminal recordings in asciicast version 2: a JSON line for the header, and one for each frame."""

    SCREEN_SIZE = (80, 160)  # A line of text shows two rows of pixels, so this is 40 lines.

    def __init__(self, path: Path, fps: float, first: Picture) -> None:
        if isinstance(first, str):
            lines = first.split("\n")
            height, width = len(lines), max(80, *map(len, lines))
        else:
            height, width = (first.shape[0] + 1) // 2, first.shape[1]
        self._file = path.open("w", encoding="utf-8", buffering=1)
        self._fps, self._count = fps, 0
        self._write_line({"version": 2, "width": width, "height": height})

    @classmethod
    def version(cls) -> str:
        return f"asciicast 2, widestep {importlib.import_module('widestep').__version__}"

    def _write_line(self, line: object) -> None:
        self._file.write(json.dumps(line, ensure_ascii=False) + "\n")

    def write(self, picture: Picture) -> None:
        # A frame of pixels overwrites the previous one completely. An env's own text may not, so clear the screen.
        text = "\x1b[2J" + picture if isinstance(picture, str) else as_text(picture)
        self._write_line([round(self._count / self._fps, 6), "o", "\x1b[H" + text.replace("\n", "\r\n")])
        self._count += 1

    def close(self) -> None:
        self._file.close()


ENCODERS: dict[str, type[Encoder]] = {".mp4": Mp4Encoder, ".gif": GifEncoder, ".cast": CastEncoder}


def _pad_to_even(picture: np.ndarray) -> np.ndarray:
    """Repeat the last row and column where needed to make both sides even, as yuv420p requires."""
    below, beside = picture.shape[0] % 2, picture.shape[1] % 2
    return np.pad(picture, ((0, below), (0, beside), (0, 0)), mode="edge") if below or beside else picture


def _pack_colours(picture: np.ndarray) -> np.ndarray:
    """Return the colour of each pixel as one integer, 0xRRGGBB."""
    return picture[..., 0].astype(np.int32) << 16 | picture[..., 1].astype(np.int32) << 8 | picture[..., 2]


def _unpack_colours(codes: np.ndarray) -> np.ndarray:
    return codes[:, None] >> np.array([16, 8, 0], np.int32) & 255


def _distances(colours: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the distance from each of `colours` to each of `others`, as the largest difference in any channel."""
    return np.abs(colours[:, None] - others).max(axis=2)


def _choose_palette(picture: np.ndarray, count: int) -> np.ndarray:
    """Return `count` colours for a video that starts with `picture`.

    The first 125 are a coarse RGB grid, for colours that appear only later. The others are added greedily: each is the
    colour of the picture that has the largest total squared error so far.
    """
    codes, uses = np.unique(_pack_colours(picture), return_counts=True)
    commonest = np.argsort(-uses, kind="stable")[:4096]
    wanted, weights = _unpack_colours(codes[commonest]), uses[commonest]
    levels = np.array([0, 64, 128, 192, 255], np.int32)
    chosen = list(np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 3))
    errors = _distances(wanted, np.array(chosen)).min(axis=1)
    while len(chosen) < count:
        chosen.append(wanted[np.argmax(weights * errors**2)])
        errors = np.minimum(errors, _distances(chosen[-1][None], wanted)[0])
    return np.array(chosen)
