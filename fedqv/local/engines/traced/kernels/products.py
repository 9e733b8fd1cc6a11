"""Convolutions and dense layers, as one matrix product for each tap of the filter.

For tap t, the entries `bounds[t]` to `bounds[t + 1]` of `reads` and `writes` give where each input row starts, and
the output row that it adds to. Padding is thus never multiplied. `panels` is (output blocks, taps, input blocks,
PANEL), and is walked in that order, so that each panel comes from memory once in a pass.
"""

from typing import Any

from fedqv.local.engines.compiler import inlined, kernel, layer
from fedqv.local.engines.traced.kernels.tiles import (
    BLOCK,
    GRADIENT_ROWS,
    HALF_BLOCK,
    PANEL,
    PRODUCT_ROWS,
    TERMS,
    add_gradient,
    add_product,
    combine,
    transpose_panel,
)

# A gradient is summed over so many rows at a time, which stay in the first-level cache.
_ROWS_IN_CACHE = 50
# A momentum below this counts as zero. Left to decay, it would turn denormal, which is slow on many processors.
_NEGLIGIBLE = 1e-30


@kernel
def multiply(x: Any, y: Any, bias: Any, panels: Any, reads: Any, writes: Any, bounds: Any, inputs: int) -> None:
    """y = bias + x · weights."""
    for row in range(len(y)):
        for channel in range(len(bias)):
            y[row, channel] = bias[channel]
    panel = 0
    for column in range(0, len(bias), BLOCK):
        for tap in range(len(bounds) - 1):
            for k in range(0, inputs, BLOCK):
                rows, soon = (bounds[tap], bounds[tap + 1]), (panels, panel + PANEL)
                _rows((y, column), writes, (x, k), reads, rows, (panels, panel), inputs - k, len(bias) - column, soon)
                panel += PANEL


@kernel
def multiply_back(
    x: Any,
    below: Any,
    above: Any,
    panels: Any,
    velocity: Any,
    mask: Any,
    scratch: Any,
    reads: Any,
    writes: Any,
    bounds: Any,
    inputs: int,
    outputs: int,
    lr: float,
    momentum: float,
) -> None:
    """Add the input's gradient to `below` and the weights' to `velocity`, unless empty. Descend, unless lr is 0."""
    panel = 0
    for column in range(0, outputs, BLOCK):
        for tap in range(len(bounds) - 1):
            for k in range(0, inputs, BLOCK):
                rows, depth, width = (bounds[tap], bounds[tap + 1]), min(BLOCK, inputs - k), outputs - column
                if below.size:
                    transpose_panel((scratch, 0), (panels, panel))
                    soon = panels, panel + PANEL
                    _rows((below, k), reads, (above, column), writes, rows, (scratch, 0), width, depth, soon)
                if velocity.size:
                    _gradient(velocity, panel, (x, k), reads, (above, column), writes, rows, depth, width)
                if lr:
                    used = slice(panel, panel + depth * BLOCK)
                    _descend(panels[used], velocity[used], mask[used], lr, momentum)
                panel += PANEL


@kernel
def descend(weights: Any, velocity: Any, mask: Any, lr: float, momentum: float) -> None:
    """SGD's step, where `velocity` holds this step's gradient already, and leaves decayed for the next.

    The mask is the same in every step, so masking the momentum equals masking each gradient. It may be empty.
    """
    _descend(weights, velocity, mask, lr, momentum)


@kernel
def add_column_sums(sums: Any, rows: Any) -> None:
    """A bias's gradient."""
    for row in range(len(rows)):
        for channel in range(len(sums)):
            sums[channel] += rows[row, channel]


@kernel
def gather(source: Any, places: Any, target: Any) -> None:
    """target[n, i] = source[n, places[i]]."""
    for sample in range(len(source)):
        for index in range(len(places)):
            target[sample, index] = source[sample, places[index]]


@kernel
def transform(
    source: Any,
    target: Any,
    scratch: Any,
    reads: Any,
    factors: Any,
    run: int,
    later_reads: Any,
    later_factors: Any,
    later_run: int,
) -> None:
    """For each sample, two sparse linear maps in a row. Each makes runs of numbers from TERMS runs of its input."""
    for sample in range(len(source)):
        start, end = (source, sample * source.shape[1]), sample * target.shape[1]
        for row in range(len(reads)):
            combine((scratch, row * run), start, (reads, row * TERMS), (factors, row * TERMS), run)
        for row in range(len(later_reads)):
            place = target, end + row * later_run
            combine(place, (scratch, 0), (later_reads, row * TERMS), (later_factors, row * TERMS), later_run)


@layer
def _rows(
    target: Any, writes: Any, source: Any, reads: Any, rows: Any, panel: Any, depth: int, width: int, soon: Any
) -> None:
    depth = min(BLOCK, depth)
    for tile, first in enumerate(range(rows[0], rows[1], PRODUCT_ROWS)):
        half, count = (soon[0], soon[1] + min(tile, 1) * PANEL // 2), rows[1] - first
        if width > HALF_BLOCK:
            add_product(target, (writes, first), source, (reads, first), count, panel, depth, half, BLOCK)
        else:
            add_product(target, (writes, first), source, (reads, first), count, panel, depth, half, HALF_BLOCK)


@inlined
def _gradient(
    velocity: Any, panel: int, x: Any, reads: Any, above: Any, writes: Any, rows: Any, depth: int, width: int
) -> None:
    for first in range(rows[0], rows[1], _ROWS_IN_CACHE):
        count = min(_ROWS_IN_CACHE, rows[1] - first)
        for k in range(0, depth, GRADIENT_ROWS):
            target, soon = (velocity, panel + k * BLOCK), (velocity, panel + PANEL + k * BLOCK)
            source = x[0], x[1] + k
            if width > HALF_BLOCK:
                add_gradient(target, source, (reads, first), above, (writes, first), count, soon, BLOCK)
            else:
                add_gradient(target, source, (reads, first), above, (writes, first), count, soon, HALF_BLOCK)


@layer
def _descend(weights: Any, velocity: Any, mask: Any, lr: float, momentum: float) -> None:
    number = weights.dtype.type
    rate, decay, negligible, zero = number(lr), number(momentum), number(_NEGLIGIBLE), number(0)
    masked = len(mask) > 0
    for index in range(len(weights)):
        speed = velocity[index]
        weights[index] -= rate * (speed * mask[index] if masked else speed)
        velocity[index] = zero if abs(speed) < negligible else speed * decay
