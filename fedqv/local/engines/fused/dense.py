"""The two dense layers and the loss in training, for one sample. Dropped channels and units are skipped."""

import math
from typing import Any

import numpy as np

from fedqv.local.engines.compiler import layer
from fedqv.local.engines.fused.layout import HIDDEN, PADDED_HIDDEN, Floats
from fedqv.local.engines.fused.vectors import (
    LANES,
    add_scaled,
    dot,
    load,
    loads,
    lowest_bit,
    number,
    positive_lanes,
    splat,
    store,
    stores,
    total,
)

_QUARTERS = PADDED_HIDDEN // LANES
_NEGLIGIBLE_LOGIT = np.float32(-46)
"""This far below the best logit, a probability of 1e-20 counts as zero: smaller ones would breed slow denormals."""


@layer
def dense_forward(body: Any, work: Any, slots: int, units: int, scale: float) -> None:
    """From `work.features` to `work.hidden`."""
    for quarter in range(_QUARTERS):
        store(work.hidden, (quarter,), splat(0))
    work.hidden[HIDDEN // LANES, HIDDEN % LANES] = 1
    for kept in range(units):
        unit, sums = work.units[kept], splat(0)
        for slot in range(slots):
            sums = sums + load(body.dense, (unit, work.channels[slot])) * load(work.features, (slot,))
        value = total(sums) + body.dense_bias[unit]
        work.hidden[unit // LANES, unit % LANES] = np.float32(0) if value < 0 else scale * value


@layer
def classify(head: Floats, head_velocity: Floats, work: Any, logits: Floats, label: int, share: float) -> float:
    """The last layer and the cross-entropy, forward and backward: from `work.hidden` to `work.hidden_gradient`.

    Returns the loss. `share` is the sample's part in its batch's mean.
    """
    hidden, best = loads(work.hidden, (0,), 0, _QUARTERS), np.float32(-np.inf)
    for row in range(len(logits)):
        logits[row] = total(dot(hidden, loads(head, (row, 0), 1, _QUARTERS)))
        best = max(best, logits[row])
    margin, normaliser = best - logits[label], np.float32(0)
    for row in range(len(logits)):
        below = logits[row] - best
        logits[row] = np.float32(0) if below < _NEGLIGIBLE_LOGIT else math.exp(below)
        normaliser += logits[row]

    sums = splat(0), splat(0), splat(0), splat(0)
    for row in range(len(logits)):
        gradient = share * (logits[row] / normaliser - np.float32(row == label))
        sums = add_scaled(sums, gradient, loads(head, (row, 0), 1, _QUARTERS))
        stores(head_velocity, (row, 0), 1, add_scaled(loads(head_velocity, (row, 0), 1, _QUARTERS), gradient, hidden))
    stores(work.hidden_gradient, (0,), 0, sums)
    return margin + math.log(normaliser)


@layer
def dense_backward(body: Any, velocity: Any, work: Any, slots: int, scale: float) -> None:
    """From `work.hidden_gradient` to the layer's gradient and `work.feature_gradient`, back through dropout."""
    active = 0
    for quarter in range(_QUARTERS):
        active |= positive_lanes(load(work.hidden, (quarter,))) << quarter * LANES
    active &= (1 << HIDDEN) - 1
    while active:
        unit = lowest_bit(active)
        active &= active - 1
        gradient = scale * number(work.hidden_gradient, (0, unit))
        velocity.dense_bias[unit] += gradient
        for slot in range(slots):
            place = unit, work.channels[slot]
            store(velocity.dense, place, load(velocity.dense, place) + gradient * load(work.features, (slot,)))
            so_far = load(work.feature_gradient, (slot,))
            store(work.feature_gradient, (slot,), so_far + scale * gradient * load(body.dense, place))
