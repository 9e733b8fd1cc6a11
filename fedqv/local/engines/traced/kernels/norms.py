"""BatchNorm and GroupNorm, together with the addition and the ReLU that may follow them.

Maps are (sets, rows, channels). Statistics are taken over a set's rows and a group of channels: BatchNorm has one set
and groups of one, and GroupNorm a set for each sample. `mean` and `variance` are (sets, channels).
"""

import math
from typing import Any

from fedqv.local.engines.compiler import inlined, kernel


@kernel
def measure(x: Any, group: int, mean: Any, variance: Any, sums: Any) -> None:
    """The mean and the biased variance, in two passes with float64 sums."""
    channels, count = mean.shape[1], x.shape[1] * group
    for each in range(len(x)):
        sums[:] = 0
        for row in range(x.shape[1]):
            for channel in range(channels):
                sums[channel] += x[each, row, channel]
        _group_means(sums, group, count, mean[each])
        sums[:] = 0
        for row in range(x.shape[1]):
            for channel in range(channels):
                gap = x[each, row, channel] - mean[each, channel]
                sums[channel] += gap * gap
        _group_means(sums, group, count, variance[each])


@kernel
def track(mean: Any, variance: Any, count: int, running_mean: Any, running_variance: Any, momentum: float) -> None:
    """Move BatchNorm's running statistics towards the batch's."""
    for channel in range(len(running_mean)):
        unbiased = variance[0, channel] * count / (count - 1)
        running_mean[channel] = momentum * mean[0, channel] + (1 - momentum) * running_mean[channel]
        running_variance[channel] = momentum * unbiased + (1 - momentum) * running_variance[channel]


@kernel
def normalise(
    x: Any, added: Any, y: Any, mean: Any, variance: Any, eps: float, weight: Any, bias: Any, relu: bool, scale: Any
) -> None:
    """y = (x − mean) / √(variance + eps) · weight + bias, plus `added` unless that is empty, then the ReLU."""
    floor = x.dtype.type(0 if relu else -math.inf)
    adds = added.size > 0
    for each in range(len(x)):
        for channel in range(len(weight)):
            scale[channel] = weight[channel] / math.sqrt(variance[each, channel] + eps)
        for row in range(x.shape[1]):
            for channel in range(len(weight)):
                value = (x[each, row, channel] - mean[each, channel]) * scale[channel] + bias[channel]
                if adds:
                    value += added[each, row, channel]
                y[each, row, channel] = floor if value < floor else value


@kernel
def normalise_back(
    x: Any,
    above: Any,
    below: Any,
    mean: Any,
    variance: Any,
    eps: float,
    weight: Any,
    weight_gradient: Any,
    bias_gradient: Any,
    group: int,
    sums: Any,
    factors: Any,
) -> None:
    """Add the gradients of weight and bias, and of x unless `below` is empty. A group of 0 means fixed statistics."""
    channels, count = len(weight), x.shape[1] * group
    plain, centred, scale, shift, slope = sums[0], sums[1], factors[0], factors[1], factors[2]
    for each in range(len(x)):
        sums[:] = 0
        for row in range(x.shape[1]):
            for channel in range(channels):
                gradient = above[each, row, channel]
                plain[channel] += gradient
                centred[channel] += gradient * (x[each, row, channel] - mean[each, channel])
        for channel in range(channels):
            inverse = 1 / math.sqrt(variance[each, channel] + eps)
            bias_gradient[channel] += plain[channel]
            weight_gradient[channel] += centred[channel] * inverse
            scale[channel] = weight[channel] * inverse
            plain[channel] *= scale[channel]
            centred[channel] *= scale[channel] * inverse * inverse
        if not below.size:
            continue
        if group:
            _group_means(plain, group, count, shift)
            _group_means(centred, group, count, slope)
        for row in range(x.shape[1]):
            for channel in range(channels):
                through = shift[channel] + slope[channel] * (x[each, row, channel] - mean[each, channel])
                below[each, row, channel] += scale[channel] * above[each, row, channel] - through


@inlined
def _group_means(sums: Any, group: int, count: int, means: Any) -> None:
    if group == 1:
        for channel in range(len(sums)):
            means[channel] = sums[channel] / count
        return
    for first in range(0, len(sums), group):
        total = 0.0
        for channel in range(first, first + group):
            total += sums[channel]
        means[first : first + group] = total / count
