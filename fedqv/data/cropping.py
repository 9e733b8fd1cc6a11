"""The compiled loop of `crop-flip`. NumPy would take a sixth as long as the fused engine needs to train on an image."""

import numpy as np
from numpy.typing import NDArray

from fedqv._internal.compiling import compiled


@compiled
def shifted(
    x: np.ndarray, rows: np.ndarray, black: np.ndarray, down: np.ndarray, right: np.ndarray, mirrored: NDArray[np.bool_]
) -> np.ndarray:
    """These rows' images, each through a window of its own size that is moved by so many pixels, and maybe mirrored."""
    _, channels, height, width = x.shape
    windows = np.empty((len(rows), channels, height, width), x.dtype)
    for image in range(len(rows)):
        first, last = max(0, -right[image]), min(width, width - right[image])
        # Unsigned, so that Numba does not test each index for counting from the end.
        start, length = np.uint64(first + right[image]), np.uint64(max(0, last - first))
        place = np.uint64(width - 1 - first if mirrored[image] else first)
        for channel in range(channels):
            windows[image, channel].ravel()[:] = black[channel]
            for row in range(max(0, -down[image]), min(height, height - down[image])):
                source, target = x[rows[image], channel, row + down[image]], windows[image, channel, row]
                if mirrored[image]:
                    for column in range(length):
                        target[place - column] = source[start + column]
                else:
                    for column in range(length):
                        target[place + column] = source[start + column]
    return windows
