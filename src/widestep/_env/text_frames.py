"""Converts an image to coloured text for a terminal."""

import numpy as np
from numpy.typing import NDArray

_BACKGROUND = 250  # This must match the grey level that the rasteriser clears an image to.


def as_text(image: NDArray[np.uint8]) -> str:
    """Return a (height, width, 3) image as lines of Unicode half blocks with 24-bit ANSI colours.

    Each character shows two pixels, one above the other. The picture's outline stays visible if the colours are
    stripped.
    """
    if len(image) % 2:
        image = np.concatenate([image, image[-1:]])
    cells = np.concatenate([image[::2], image[1::2]], axis=2)  # A cell has the upper pixel's RGB, then the lower's.
    lines = []
    for row, changes in zip(cells, (cells[:, 1:] != cells[:, :-1]).any(axis=2), strict=True):
        starts = [0, *(np.flatnonzero(changes) + 1).tolist()]
        runs = zip(row[starts].tolist(), starts, [*starts[1:], len(row)], strict=True)
        lines.append("".join(_run_of_cells(cell[:3], cell[3:], end - start) for cell, start, end in runs) + "\x1b[0m")
    return "\n".join(lines)


def _run_of_cells(top: list[int], bottom: list[int], length: int) -> str:
    """Return the colour code and the characters for `length` equal cells.

    The glyph covers the darker pixel, and plain background is a space, which keeps the outline visible without colour.
    """
    if top == bottom:
        glyph, foreground, background = " " if top == [_BACKGROUND] * 3 else "█", top, top
    else:
        glyph, foreground, background = ("▀", top, bottom) if sum(top) < sum(bottom) else ("▄", bottom, top)
    return "\x1b[38;2;{};{};{};48;2;{};{};{}m".format(*foreground, *background) + glyph * length
