"""Lays frames out in a grid."""

import math

import numpy as np

GAP = 2  # pixels between tiles: a line of text, and a colour sample of H.264
_GAP_COLOUR = (214, 220, 227)


def grid_shape(count: int) -> tuple[int, int]:
    """The rows and columns in which `tile` lays out `count` frames."""
    columns = math.isqrt(count - 1) + 1
    return -(-count // columns), columns


def tile(frames: np.ndarray) -> np.ndarray:
    """(n, height, width, 3) frames as one image: a near-square grid, filled row by row, with GAP between them."""
    count, height, width, _ = frames.shape
    rows, columns = grid_shape(count)
    sheet = np.empty((rows * (height + GAP) - GAP, columns * (width + GAP) - GAP, 3), np.uint8)
    sheet[:] = np.full(sheet.shape[1:], _GAP_COLOUR, np.uint8)  # by rows, which is far quicker than by pixels
    for index, frame in enumerate(frames):
        top, left = index // columns * (height + GAP), index % columns * (width + GAP)
        sheet[top : top + height, left : left + width] = frame
    return sheet
