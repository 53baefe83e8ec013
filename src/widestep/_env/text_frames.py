"""Shows an image in a terminal."""

import numpy as np

_BACKGROUND = 250  # as in raster.pxi


def as_text(image: np.ndarray) -> str:
    """A (height, width, 3) image as lines of half blocks in 24-bit colour. Its outline shows without them."""
    if len(image) % 2:
        image = np.concatenate([image, image[-1:]])
    cells = np.concatenate([image[::2], image[1::2]], axis=2)  # the upper colour, then the lower
    lines = []
    for row, changes in zip(cells, (cells[:, 1:] != cells[:, :-1]).any(axis=2), strict=True):
        starts = [0, *(np.flatnonzero(changes) + 1).tolist()]
        runs = zip(row[starts].tolist(), starts, [*starts[1:], len(row)], strict=True)
        lines.append("".join(_run_of_cells(cell[:3], cell[3:], end - start) for cell, start, end in runs) + "\x1b[0m")
    return "\n".join(lines)


def _run_of_cells(top: list[int], bottom: list[int], length: int) -> str:
    if top == bottom:
        glyph, ink, paper = " " if top == [_BACKGROUND] * 3 else "█", top, top
    else:
        glyph, ink, paper = ("▀", top, bottom) if sum(top) < sum(bottom) else ("▄", bottom, top)
    return "\x1b[38;2;{};{};{};48;2;{};{};{}m".format(*ink, *paper) + glyph * length
