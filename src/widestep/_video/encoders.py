"""Streams pictures to .mp4, .gif and .cast files. Each file plays as it stands, even if it is never closed."""

import importlib
import json
from abc import ABC, abstractmethod
from fractions import Fraction
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from widestep._base.errors import import_extra
from widestep._env.text_frames import as_text

Picture = np.ndarray | str  # (height, width, 3) uint8, or lines of text


class Encoder(ABC):
    """Takes pictures of one size, which it learns from the first."""

    ROOM: ClassVar[tuple[int, int]] = (720, 1280)  # the pixels that a picture should fit, unless a size is asked for
    LONGEST_SIDE: ClassVar[int] = 8192
    HIGHEST_FPS: ClassVar[int] = 1000
    HELD_BACK: ClassVar[int] = 0  # the frames that reach the file only with the next one, or at its close

    @abstractmethod
    def __init__(self, path: Path, fps: float, first: Any) -> None: ...

    @classmethod
    @abstractmethod
    def version(cls) -> str:
        """What does the encoding. Raises ImportError if that is not installed."""

    @abstractmethod
    def write(self, picture: Any) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class _PyAVEncoder(Encoder):
    HELD_BACK = 1
    FORMAT: ClassVar[str]
    CODEC: ClassVar[str]
    PIXELS: ClassVar[str]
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
        codec.pix_fmt = self.PIXELS
        codec.thread_count = 1  # the cores are the trainer's
        self._count = 0

    @classmethod
    def version(cls) -> str:
        av = import_extra("av", "video", "recording .mp4 or .gif")
        if cls.CODEC not in av.codecs_available:
            raise ImportError(f"this build of PyAV lacks {cls.CODEC}, which its wheels have")
        libavcodec = ".".join(map(str, av.library_versions["libavcodec"]))
        return f"{cls.CODEC}, libavcodec {libavcodec}, PyAV {av.__version__}"

    def _encode(self, pixels: Any, layout: str) -> None:
        frame = self._av.VideoFrame.from_ndarray(pixels, format=layout)
        frame.pts, self._count = self._count, self._count + 1
        self._file.mux(self._stream.encode(frame))

    def close(self) -> None:
        try:
            self._file.mux(self._stream.encode(None))
        finally:
            self._file.close()


class Mp4Encoder(_PyAVEncoder):
    """H.264 with no look-ahead, and a fragment for each frame. Closing turns the fragments into an ordinary MP4."""

    FORMAT, CODEC, PIXELS = "mp4", "libx264", "yuv420p"
    CODEC_OPTIONS: ClassVar = {"preset": "veryfast", "tune": "zerolatency", "crf": "20", "colorspace": "smpte170m"}
    FILE_OPTIONS: ClassVar = {"movflags": "hybrid_fragmented+frag_every_frame+empty_moov+default_base_moof"}

    def __init__(self, path: Path, fps: float, first: np.ndarray) -> None:
        super().__init__(path, fps, _padded(first))

    def write(self, picture: np.ndarray) -> None:
        self._encode(_padded(picture), "rgb24")


class GifEncoder(_PyAVEncoder):
    """One palette serves the whole file, so that a frame need hold only the pixels that changed."""

    FORMAT, CODEC, PIXELS = "gif", "gif", "pal8"
    HIGHEST_FPS = 50  # viewers slow a faster GIF down
    _UNSEEN = 255  # the palette's last entry, which is transparent

    def __init__(self, path: Path, fps: float, first: np.ndarray) -> None:
        super().__init__(path, fps, first)
        self._colours = _choose_colours(first, self._UNSEEN)
        self._palette = np.zeros((256, 4), np.uint8)  # alpha, r, g, b
        self._palette[: self._UNSEEN] = np.insert(self._colours, 0, 255, axis=1)
        self._entries = np.full(1 << 24, self._UNSEEN, np.uint8)  # for every colour, filled in as it is met

    def write(self, picture: np.ndarray) -> None:
        codes = _packed(picture)
        unseen = np.unique(codes[self._entries[codes] == self._UNSEEN])
        for some in np.array_split(unseen, len(unseen) // 1024 + 1):
            self._entries[some] = _distances(_unpacked(some), self._colours).argmin(axis=1)
        self._encode((self._entries[codes], self._palette), "pal8")


class CastEncoder(Encoder):
    """asciicast version 2: a line of JSON for the header, and one for each frame."""

    ROOM = (80, 160)  # 40 lines

    def __init__(self, path: Path, fps: float, first: Picture) -> None:
        if isinstance(first, str):
            lines = first.split("\n")
            height, width = len(lines), max(80, *map(len, lines))
        else:
            height, width = (first.shape[0] + 1) // 2, first.shape[1]
        self._file = path.open("w", encoding="utf-8", buffering=1)
        self._fps, self._count = fps, 0
        self._add({"version": 2, "width": width, "height": height})

    @classmethod
    def version(cls) -> str:
        return f"asciicast 2, widestep {importlib.import_module('widestep').__version__}"

    def _add(self, line: Any) -> None:
        self._file.write(json.dumps(line, ensure_ascii=False) + "\n")

    def write(self, picture: Picture) -> None:
        # Pixels cover the last frame, but other text may not, and needs the screen cleared.
        text = "\x1b[2J" + picture if isinstance(picture, str) else as_text(picture)
        self._add([round(self._count / self._fps, 6), "o", "\x1b[H" + text.replace("\n", "\r\n")])
        self._count += 1

    def close(self) -> None:
        self._file.close()


ENCODERS: dict[str, type[Encoder]] = {".mp4": Mp4Encoder, ".gif": GifEncoder, ".cast": CastEncoder}


def _padded(picture: np.ndarray) -> np.ndarray:
    """With its last row and its last column repeated where that makes their number even."""
    below, beside = picture.shape[0] % 2, picture.shape[1] % 2
    return np.pad(picture, ((0, below), (0, beside), (0, 0)), mode="edge") if below or beside else picture


def _packed(picture: np.ndarray) -> np.ndarray:
    return picture[..., 0].astype(np.int32) << 16 | picture[..., 1].astype(np.int32) << 8 | picture[..., 2]


def _unpacked(codes: np.ndarray) -> np.ndarray:
    return codes[:, None] >> np.array([16, 8, 0], np.int32) & 255


def _distances(colours: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Between each pair, in the channel where they differ most."""
    return np.abs(colours[:, None] - others).max(axis=2)


def _choose_colours(picture: np.ndarray, count: int) -> np.ndarray:
    """A coarse cube, for colours that show up later, and then one by one those that `picture` lacks most."""
    codes, uses = np.unique(_packed(picture), return_counts=True)
    commonest = np.argsort(-uses, kind="stable")[:4096]
    wanted, weights = _unpacked(codes[commonest]), uses[commonest]
    levels = np.array([0, 64, 128, 192, 255], np.int32)
    chosen = list(np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 3))
    errors = _distances(wanted, np.array(chosen)).min(axis=1)
    while len(chosen) < count:
        chosen.append(wanted[np.argmax(weights * errors**2)])
        errors = np.minimum(errors, _distances(chosen[-1][None], wanted)[0])
    return np.array(chosen)
