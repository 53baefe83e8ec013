"""Arranges the frames of several envs in a grid."""

import math

import numpy as np

# The number of pixels between tiles. Two pixels are one line of a text frame, and one chroma sample in H.264.
GAP = 2
_GAP_COLOUR = (214, 220, 227)


def grid_shape(count: int) -> tuple[int, int]:
    """Return the numbers of rows and columns in which `tile` arranges `count` frames."""
    columns = math.isqrt(count - 1) + 1
    return -(-count // columns), columns


def tile(frames: np.ndarray) -> np.ndarray:
    """Return frames of shape (n, height, width, 3) as one image: a nearly square grid that is filled row by row."""
    count, height, width, _ = frames.shape
    rows, columns = grid_shape(count)
    sheet = np.empty((rows * (height + GAP) - GAP, columns * (width + GAP) - GAP, 3), np.uint8)
    # Broadcasting a whole row is far faster than broadcasting one pixel.
    sheet[:] = np.full(sheet.shape[1:], _GAP_COLOUR, np.uint8)
    for index, frame in enumerate(frames):
        top, left = index // columns * (height + GAP), index % columns * (width + GAP)
        sheet[top : top + height, left : left + width] = frame
    return sheet
