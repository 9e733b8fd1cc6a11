"""Which pixels a sliding window reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Pair = tuple[int, int]
PADDING = -1


class Window(NamedTuple):
    """Each field is (down, across). The default is a dense layer's."""

    source: Pair = (1, 1)
    target: Pair = (1, 1)
    size: Pair = (1, 1)
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    """Before the first pixel. What lies after the last follows from `target`."""
    dilation: Pair = (1, 1)

    def along(self, axis: int) -> NDArray[np.int64]:
        """(taps, outputs): the position that is read on one axis, or PADDING."""
        taps, outputs = np.arange(self.size[axis])[:, None], np.arange(self.target[axis])
        places = taps * self.dilation[axis] + outputs * self.stride[axis] - self.padding[axis]
        return np.where((places >= 0) & (places < self.source[axis]), places, PADDING)

    def pixels(self) -> NDArray[np.int64]:
        """(taps, output pixels): the input pixel that is read, or PADDING.

        >>> Window(source=(1, 2), target=(1, 2), size=(1, 3), padding=(0, 1)).pixels().tolist()
        [[-1, 0], [0, 1], [1, -1]]
        """
        rows, columns = self.along(0)[:, None, :, None], self.along(1)[None, :, None, :]
        pixels = np.where((rows == PADDING) | (columns == PADDING), PADDING, rows * self.source[1] + columns)
        return pixels.reshape(self.size[0] * self.size[1], -1)

    def live_taps(self) -> set[int]:
        """The taps that see more than padding. The gradient of any other is always zero."""
        return set(np.flatnonzero((self.pixels() != PADDING).any(axis=1)).tolist())
