"""The two convolutions in training, each with its pooling and ReLU, for one sample.

`body` holds the weights and `work` is a WORKSPACE. A backward pass adds its gradient to `velocity`, and visits only
the winners of pooling windows that ReLU let through: nothing else has a gradient.

The first convolution splits an image into a constant background and the ink, which is the rest. The background acts
like a bias, so a window that sees no ink needs no work in either pass.
"""

from typing import Any

import numpy as np

from fedqv.local.engines.compiler import inlined, layer
from fedqv.local.engines.fused.layout import CHANNELS1, CHANNELS2, POOLED1, POOLED2, SIDE, TAPS, Floats
from fedqv.local.engines.fused.tiles import conv1_tile, pool, relu, winner
from fedqv.local.engines.fused.vectors import (
    LANES,
    add_scaled,
    dot,
    if_greater,
    join,
    load,
    load_run,
    load_runs,
    loads,
    lowest_bit,
    number,
    positive_lanes,
    prefetch,
    splat,
    store,
    stores,
    total,
    transpose,
)
from fedqv.local.engines.fused.winograd import filters2, filters4, inputs2, inputs4, outputs2
from fedqv.local.engines.fused.workspace import PADDED_SIDE, PADDED_TAPS, WORDS

_WORD_BITS = POOLED1 * POOLED1 // WORDS
_POSITIONS = np.arange(POOLED1 * POOLED1, dtype=np.uint32).reshape(POOLED1, POOLED1)
_PHASE_ORDER = np.concatenate([_POSITIONS[y::2, x::2].ravel() for y in (0, 1) for x in (0, 1)])
"""For each place in a channel of `work.phases`, its position in `work.pooled`."""
_WINDOW_CORNERS = _POSITIONS[: 2 * POOLED2 : 2, : 2 * POOLED2 : 2].astype(np.float32).reshape(1, LANES)


@layer
def transform_filters(body: Any, work: Any) -> None:
    """Bring the weights into Winograd's form; needed after every step."""
    filter_sums = splat(0)
    for x in range(TAPS):
        taps = loads(body.conv1, (0, x), 0, TAPS)
        stores(work.filters1, (0, x), 0, filters4(taps))
        filter_sums = filter_sums + (taps[0] + taps[1] + taps[2] + taps[3] + taps[4])
    store(work.filter_sums, (0,), filter_sums)
    for channel in range(CHANNELS2):
        for x in range(TAPS):
            stores(work.halfway, (0, x), 0, filters2(loads(body.conv2, (channel, 0, x), 1, TAPS)))
        for row in range(6):  # Each store overwrites the padding lanes of the one before.
            stores(work.filters2, (channel, row, 0), 2, filters2(loads(work.halfway, (row, 0), 1, TAPS)))


@layer
def conv1_forward(body: Any, work: Any, images: Floats, sample: int, upcoming: int) -> None:
    """From the image to `work.pooled`. Meanwhile the upcoming image is fetched, and `pooled_gradient` is cleared."""
    work.background[0] = background = images[sample, 0]
    bias = load_run(body.bias1, (0,)) + background * load_run(work.filter_sums, (0,))
    for y in range(SIDE):
        for x in (0, SIDE - LANES):
            store(work.image, (y, x), load_run(images, (sample, y * SIDE + x)) - background)
    for y in range(0, POOLED1, 2):
        upper_ink = lower_ink = 0  # A bit for each column with ink in the six rows that a row of windows sees.
        for x in (0, LANES):
            rows = load_runs(work.image, (2 * y, x), 0, 8, LANES)
            stores(work.band, (0, x), 0, inputs4(rows))
            upper_ink |= positive_lanes(dot(rows[:6], rows[:6])) << x
            lower_ink |= positive_lanes(dot(rows[2:], rows[2:])) << x
        for x in range(POOLED1):
            prefetch(images, (upcoming, min((y // 2 * POOLED1 + x) * LANES, SIDE * SIDE - 1)))
            seen = 0b111111 << 2 * x
            if (upper_ink | lower_ink) & seen:
                upper, lower = conv1_tile(work.band, work.filters1, 2 * x)
                _keep_window(work, upper, bias, y, x)
                _keep_window(work, lower, bias, y + 1, x)
            else:
                stores(work.pooled, (y, x), 0, (relu(bias), relu(bias)))
            stores(work.pooled_gradient, (y, x), 0, (splat(0), splat(0)))
            work.inked[0, x & 1, y >> 1, x >> 1] = upper_ink & seen
            work.inked[1, x & 1, y >> 1, x >> 1] = lower_ink & seen


@inlined
def _keep_window(work: Any, window: Any, bias: Any, y: int, x: int) -> None:
    store(work.pooled, (y, x), pool(window, bias))
    store(work.winners1, (y * POOLED1 + x,), winner(window, PADDED_SIDE) + 2 * (y * PADDED_SIDE + x))


@layer
def conv2_forward(body: Any, work: Any, slots: int, scale: float) -> None:
    """From `work.pooled` to `work.features`, for the kept channels. A tile of F(2×2, 5×5) is one pooling window."""
    for start in range(0, POOLED1 * POOLED1, LANES):
        for lane in range(LANES):
            store(work.staging, (lane,), load(work.pooled, (0, _PHASE_ORDER[start + lane])))
        stores(work.phases, (0, 0, 0, 0, start), 0, transpose(loads(work.staging, (0,), 0, LANES))[:CHANNELS1])

    for channel in range(CHANNELS1):
        for y in range(6):
            stores(work.points, (channel, y, 0), 2, inputs2(_tile_row(work, channel, y)))
        for x in range(6):
            stores(work.points, (channel, 0, x), 1, inputs2(loads(work.points, (channel, 0, x), 1, 6)))

    for point in range(6 * 6):
        inputs = loads(work.points, (0, 0, point), 0, CHANNELS1)
        for slot in range(slots):
            weights = loads(work.filters2, (work.channels[slot], 0, point, 0), 3, CHANNELS1)
            store(work.points, (slot, 0, point), dot(inputs, weights))

    for slot in range(slots):
        for y in range(6):
            stores(work.halfway, (y, 0), 1, outputs2(loads(work.points, (slot, y, 0), 2, 6)))
        left, right = outputs2(loads(work.halfway, (0, 0), 0, 6)), outputs2(loads(work.halfway, (0, 1), 0, 6))
        window = left[0], right[0], left[1], right[1]
        store(work.features, (slot,), scale * pool(window, load(body.bias2, (work.channels[slot],))))
        store(work.winners2, (slot,), winner(window, POOLED1) + load(_WINDOW_CORNERS, (0,)))
        store(work.feature_gradient, (slot,), splat(0))


@inlined
def _tile_row(work: Any, channel: int, y: int) -> Any:
    """Row y of all sixteen 6×6 tiles."""
    return (
        _tile_pixel(work, channel, y, 0),
        _tile_pixel(work, channel, y, 1),
        _tile_pixel(work, channel, y, 2),
        _tile_pixel(work, channel, y, 3),
        _tile_pixel(work, channel, y, 4),
        _tile_pixel(work, channel, y, 5),
    )


@inlined
def _tile_pixel(work: Any, channel: int, y: int, x: int) -> Any:
    """Tiles lie two pixels apart, so the same pixel of each forms a 4×4 square within one phase."""
    return join(load_runs(work.phases, (channel, y & 1, x & 1, y >> 1, x >> 1), 3, POOLED2, POOLED2))


@layer
def conv2_backward(body: Any, velocity: Any, work: Any, slots: int) -> None:
    """From `work.feature_gradient` to the gradients of the filters and of `work.pooled`."""
    for slot in range(slots):
        channel, features = work.channels[slot], load(work.features, (slot,))
        velocity.bias2[channel] += total(if_greater(features, 0, load(work.feature_gradient, (slot,)), 0))
        for x in range(TAPS):  # A column of the filter at a time: neighbouring winners then write to different places.
            weights, sums = loads(body.conv2, (channel, 0, x), 1, TAPS), loads(velocity.conv2, (channel, 0, x), 1, TAPS)
            active = positive_lanes(features)
            while active:
                window = lowest_bit(active)
                active &= active - 1
                gradient, patch = work.feature_gradient[slot, window], (0, work.winners2[slot, window] + x)
                sums = add_scaled(sums, gradient, loads(work.pooled, patch, 0, TAPS))
                so_far = loads(work.pooled_gradient, patch, 0, TAPS)
                stores(work.pooled_gradient, patch, 0, add_scaled(so_far, gradient, weights))
            stores(velocity.conv2, (channel, 0, x), 1, sums)


@layer
def conv1_backward(velocity: Any, work: Any) -> None:
    """From `work.pooled_gradient` to the bias's gradient and both parts of the filters'."""
    for channel in range(CHANNELS1):  # Apart from the loop below, so that its mispredicted exits wait for nothing.
        for word in range(WORDS):
            active = 0
            for bit in range(0, _WORD_BITS, LANES):
                start = word * _WORD_BITS + bit
                passed = positive_lanes(load_run(work.phases, (channel, 0, 0, 0, start)))
                active |= (passed & positive_lanes(load_run(work.inked, (0, 0, 0, start)))) << bit
            work.active1[channel, word] = active

    for channel in range(CHANNELS1):
        sums = load_runs(work.ink_gradient, (channel, 0), 1, TAPS, PADDED_TAPS)
        for word in range(WORDS):
            active = work.active1[channel, word]
            while active:
                position = _PHASE_ORDER[np.uint64(word * _WORD_BITS) + lowest_bit(active)]
                active &= active - 1
                patch = load_runs(work.image, (0, work.winners1[position, channel]), 0, TAPS, PADDED_TAPS)
                sums = add_scaled(sums, number(work.pooled_gradient, (0, position, channel)), patch)
        stores(work.ink_gradient, (channel, 0), 1, sums)

    bias = splat(0)
    for y in range(POOLED1):
        row = splat(0)
        for x in range(POOLED1):
            row = if_greater(load(work.pooled, (y, x)), 0, row + load(work.pooled_gradient, (y, x)), row)
        bias = bias + row
    store(velocity.bias1, (0,), load_run(velocity.bias1, (0,)) + bias)
    store(work.background_gradient, (0,), load_run(work.background_gradient, (0,)) + work.background[0] * bias)


@layer
def collect_conv1_gradient(velocity: Any, work: Any) -> None:
    """Move the batch's gradient of the first filters, the ink's part and the background's, into `velocity`."""
    for channel in range(CHANNELS1):
        for y in range(TAPS):
            for x in range(TAPS):
                velocity.conv1[y, x, channel] += work.ink_gradient[channel, y, x] + work.background_gradient[channel]
                work.ink_gradient[channel, y, x] = 0
    store(work.background_gradient, (0,), splat(0))
