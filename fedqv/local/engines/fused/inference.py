"""The forward pass for evaluation. Lanes are samples, in blocks of 16, and every channel is computed.

Further views of the samples differ from the first inside a box alone. Right after a block's first view, each of them
recomputes only the tiles which that box reaches.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedqv.local.engines.compiler import kernel, layer
from fedqv.local.engines.fused.layout import (
    CHANNELS1,
    CHANNELS2,
    HIDDEN,
    POOLED1,
    POOLED2,
    SIDE,
    TAPS,
    Floats,
    Parameters,
    floats,
    record,
)
from fedqv.local.engines.fused.tiles import conv1_tile, pool, relu
from fedqv.local.engines.fused.vectors import LANES, add_scaled, dot, load, loads, prefetch, splat, store, stores
from fedqv.local.engines.fused.views import Box
from fedqv.local.engines.fused.winograd import filters4, inputs4, outputs4

_UNITS_AT_ONCE = 10

WORKSPACE = record(
    filters1=floats(CHANNELS1, 8, TAPS),  # (output, point, tap)
    filters2=floats(8, 8, CHANNELS2 + 1, CHANNELS1),  # (point, point, output, input); a spare one for the last store.
    dense=floats(2, 2, CHANNELS2, 2, 2, HIDDEN),  # (quadrant's row and column, channel, feature's row and column, unit)
    halfway=floats(8, TAPS, LANES),  # Between a transform's two axes.
    band=floats(8, SIDE, LANES),  # (point, column): eight image rows, transformed.
    pooled=floats(CHANNELS1, POOLED1, POOLED1, LANES),
    points=floats(8, CHANNELS2, 8, LANES),  # (point, channel, point): by input channel at first, then by output.
    features=floats(CHANNELS2, 2, 2, LANES),  # Of one quadrant.
    partial=floats(2, 2, HIDDEN, LANES),  # Each quadrant's part of the dense layer's sums.
    hidden=floats(HIDDEN, LANES),
)


@kernel
def predict_blocks(
    weights: Parameters,
    workspace: NDArray[np.void],
    images: Floats,
    patches: Floats,
    box: Box,
    logits: Floats,
    first: int,
    last: int,
) -> None:
    """Fill `logits` (views, blocks, classes, LANES) from block `first` up to `last`. See `Views` for the inputs."""
    body, work = weights.body[0], workspace[0]
    _arrange_weights(body, work)
    for block in range(first, last):
        for view in range(len(logits)):
            if view == 0:
                pixels, part = images[block], Box(0, POOLED1, 0, POOLED1)
            else:
                pixels, part = patches[block, view - 1], box
            _conv1(body, work, pixels, part)
            for y in range(2):
                for x in range(2):  # A quadrant of the features sees 8×8 pooled pixels.
                    if part.top < 4 * y + 8 and 4 * y < part.bottom and part.left < 4 * x + 8 and 4 * x < part.right:
                        _conv2_quadrant(body, work, y, x)
                        _dense_quadrant(work, y, x)
            _classify(body, weights.head, work, logits[view, block])


@layer
def _arrange_weights(body: Any, work: Any) -> None:
    for x in range(TAPS):
        stores(work.halfway, (0, x), 0, filters4(loads(body.conv1, (0, x), 0, TAPS)))
        for point in range(8):
            for channel in range(CHANNELS1):
                work.filters1[channel, point, x] = work.halfway[point, x, channel]
    for channel in range(CHANNELS2):  # Each channel's stores overwrite the padding lanes of the one before.
        for x in range(TAPS):
            stores(work.halfway, (0, x), 0, filters4(loads(body.conv2, (channel, 0, x), 1, TAPS)))
        for row in range(8):
            stores(work.filters2, (row, 0, channel), 1, filters4(loads(work.halfway, (row, 0), 1, TAPS)))
        for feature in range(LANES):
            y, x = feature // POOLED2, feature % POOLED2
            for unit in range(HIDDEN):
                work.dense[y // 2, x // 2, channel, y % 2, x % 2, unit] = body.dense[unit, channel, feature]


@layer
def _conv1(body: Any, work: Any, pixels: Floats, box: Box) -> None:
    """Fill the box of `work.pooled` from the pixels that it sees."""
    rows, columns, _ = pixels.shape
    for top in range(box.top, box.bottom, 2):
        row = 2 * (top - box.top)
        for x in range(columns):
            stores(work.band, (0, x), 0, inputs4(loads(pixels, (row, x), 0, 8)))
        for channel in range(CHANNELS1):
            bias = load(body.bias1, (channel,))
            for x in range(box.right - box.left):
                prefetch(pixels, (0, min((row + 8) * columns + channel * POOLED1 + x, rows * columns - 1)))
                upper, lower = conv1_tile(work.band, work.filters1[channel], 2 * x)
                stores(work.pooled, (channel, top, box.left + x), 1, (pool(upper, bias), pool(lower, bias)))


@layer
def _conv2_quadrant(body: Any, work: Any, y: int, x: int) -> None:
    """From `work.pooled` to `work.features`: one tile of F(4×4, 5×5), which holds 2×2 pooling windows."""
    for channel in range(CHANNELS1):
        for column in range(8):
            pixels = loads(work.pooled, (channel, 4 * y, 4 * x + column), 1, 8)
            stores(work.points, (0, channel, column), 0, inputs4(pixels))
    for row in range(8):
        for channel in range(CHANNELS1):
            stores(work.points, (row, channel, 0), 2, inputs4(loads(work.points, (row, channel, 0), 2, 8)))
        for column in range(8):
            inputs = loads(work.points, (row, 0, column), 1, CHANNELS1)
            for channel in range(CHANNELS2):
                weights = loads(work.filters2, (row, column, channel, 0), 3, CHANNELS1)
                store(work.points, (row, channel, column), dot(inputs, weights))
        for channel in range(CHANNELS2):
            stores(work.points, (row, channel, 0), 2, outputs4(loads(work.points, (row, channel, 0), 2, 8)))
    for channel in range(CHANNELS2):
        bias = load(body.bias2, (channel,))
        for column in range(2):
            left = outputs4(loads(work.points, (0, channel, 2 * column), 0, 8))
            right = outputs4(loads(work.points, (0, channel, 2 * column + 1), 0, 8))
            upper, lower = (left[0], right[0], left[1], right[1]), (left[2], right[2], left[3], right[3])
            stores(work.features, (channel, 0, column), 1, (pool(upper, bias), pool(lower, bias)))


@layer
def _dense_quadrant(work: Any, y: int, x: int) -> None:
    zero = splat(0)
    for unit in range(0, HIDDEN, _UNITS_AT_ONCE):
        sums = zero, zero, zero, zero, zero, zero, zero, zero, zero, zero
        for feature in range(4 * CHANNELS2):
            weights = loads(work.dense, (y, x, 0, 0, feature, unit), 5, _UNITS_AT_ONCE)
            sums = add_scaled(sums, load(work.features, (0, 0, feature)), weights)
        stores(work.partial, (y, x, unit), 2, sums)


@layer
def _classify(body: Any, head: Floats, work: Any, logits: Floats) -> None:
    for unit in range(HIDDEN):
        a, b, c, d = loads(work.partial, (0, 0, unit), 1, 4)
        store(work.hidden, (unit,), relu((a + b) + (c + d) + load(body.dense_bias, (unit,))))
    for row in range(len(logits)):
        sums = load(head, (row, 0, HIDDEN))
        for unit in range(0, HIDDEN, _UNITS_AT_ONCE):
            hidden = loads(work.hidden, (unit,), 0, _UNITS_AT_ONCE)
            sums = sums + dot(hidden, loads(head, (row, 0, unit), 2, _UNITS_AT_ONCE))
        store(logits, (row,), sums)
