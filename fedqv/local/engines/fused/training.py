"""The training loop: an epoch of SGD, one sample at a time, so that all it touches stays in cache."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedqv.local.engines.compiler import inlined, kernel, layer
from fedqv.local.engines.fused.convolutions import (
    collect_conv1_gradient,
    conv1_backward,
    conv1_forward,
    conv2_backward,
    conv2_forward,
    transform_filters,
)
from fedqv.local.engines.fused.dense import classify, dense_backward, dense_forward
from fedqv.local.engines.fused.layout import CHANNELS2, HIDDEN, Floats, Parameters
from fedqv.local.engines.fused.vectors import LANES, if_greater, load_run, store

_NEGLIGIBLE_VELOCITY = 1e-30


@kernel
def train_epoch(
    weights: Parameters,
    velocity: Parameters,
    mask: Floats,
    workspace: NDArray[np.void],
    logits: Floats,
    images: Floats,
    labels: NDArray[np.int64],
    order: NDArray[np.int64],
    kept: NDArray[np.bool_],
    scale: float,
    batch_size: int,
    lr: float,
    momentum: float,
) -> float:
    """Update `weights` and `velocity` in place. Returns the sum of the batch losses, and stops early if that is NaN.

    Args:
        weights: The model.
        velocity: The momentum buffer, already multiplied by the momentum, so that gradients add straight to it.
        mask: Multiplies the gradient, in the layout of `weights.flat`; or empty.
        workspace: (1,) of WORKSPACE.
        logits: (classes,) of scratch space.
        images: (samples, 784).
        labels: (samples,), each below the number of classes.
        order: The samples to visit.
        kept: For each place in `order`, the 20 channels and then the 50 units that dropout keeps.
        scale: What dropout multiplies them by.
        batch_size: Samples in a step.
        lr: The learning rate.
        momentum: SGD's momentum.
    """
    body, body_velocity, work, scale32 = weights.body[0], velocity.body[0], workspace[0], np.float32(scale)
    losses = 0.0
    for start in range(0, len(order), batch_size):
        end = min(start + batch_size, len(order))
        share = 1 / (end - start)
        transform_filters(body, work)
        for place in range(start, end):
            sample, upcoming = order[place], order[min(place + 1, len(order) - 1)]
            slots = _list_kept(kept, place, 0, CHANNELS2, work.channels)
            units = _list_kept(kept, place, CHANNELS2, HIDDEN, work.units)
            conv1_forward(body, work, images, sample, upcoming)
            conv2_forward(body, work, slots, scale32)
            dense_forward(body, work, slots, units, scale32)
            losses += share * classify(weights.head, velocity.head, work, logits, labels[sample], np.float32(share))
            dense_backward(body, body_velocity, work, slots, scale32)
            conv2_backward(body, body_velocity, work, slots)
            conv1_backward(body_velocity, work)
        if math.isnan(losses):
            break
        collect_conv1_gradient(body_velocity, work)
        _step(weights.flat, velocity.flat, mask, lr, momentum)
    return losses


@inlined
def _list_kept(kept: NDArray[np.bool_], place: int, first: int, count: int, numbers: Any) -> int:
    """Write the numbers of the kept ones, with no branch to mispredict, and return how many they are."""
    found = 0
    for candidate in range(count):
        numbers[found] = candidate
        found += kept[place, first + candidate]
    return found


@layer
def _step(weights: Floats, velocity: Floats, mask: Floats, lr: float, momentum: float) -> None:
    """One pass of SGD. The velocity is linear in the gradients, so masking it is the same as masking each of them."""
    for start in range(0, len(weights), LANES):
        speed = load_run(velocity, (start,))
        masked = speed * load_run(mask, (start,)) if len(mask) else speed
        store(weights, (start,), load_run(weights, (start,)) - lr * masked)
        # Without a gradient, as in a dead unit, the velocity would decay into slow denormals.
        size = if_greater(speed, 0 - speed, speed, 0 - speed)
        store(velocity, (start,), momentum * if_greater(_NEGLIGIBLE_VELOCITY, size, 0, speed))
