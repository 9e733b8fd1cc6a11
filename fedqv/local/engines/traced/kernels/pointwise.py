"""Addition, ReLU, max-pooling and the loss. A NaN passes through each, as it does in PyTorch."""

import math
from typing import Any

from fedqv.local.engines.compiler import kernel
from fedqv.local.engines.traced.kernels.tiles import largest


@kernel
def add_and_rectify(x: Any, added: Any, y: Any, relu: bool) -> None:
    """On flat arrays: y = x, plus `added` unless that is empty, then the ReLU."""
    floor = x.dtype.type(0 if relu else -math.inf)
    adds = len(added) > 0
    for index in range(len(x)):
        value = x[index] + added[index] if adds else x[index]
        y[index] = floor if value < floor else value


@kernel
def rectify_back(y: Any, above: Any, below: Any, relu: bool) -> None:
    """On flat arrays: clear `above` where the ReLU cut, and add it to `below` unless that is empty."""
    zero, adds = y.dtype.type(0), len(below) > 0
    for index in range(len(y)):
        gradient = zero if relu and y[index] <= zero else above[index]
        above[index] = gradient
        if adds:
            below[index] += gradient


@kernel
def max_pool(x: Any, y: Any, windows: Any) -> None:
    """On (samples, pixels, channels). For each output, `windows` lists where its pixels start within a sample."""
    (samples, places, channels), taps = y.shape, windows.shape[1]
    for sample in range(samples):
        for place in range(places):
            target, source = (y, (sample * places + place) * channels), (x, sample * x.shape[1] * channels)
            largest(target, source, (windows, place * taps), taps, channels)


@kernel
def max_pool_back(x: Any, y: Any, above: Any, below: Any, windows: Any) -> None:
    """A window's first largest pixel takes the gradient out of `above`."""
    zero, channels = x.dtype.type(0), x.shape[2]
    for sample in range(len(x)):
        for place in range(len(windows)):
            best, left = y[sample, place], above[sample, place]
            for start in windows[place]:
                values, taken = x[sample, start // channels], below[sample, start // channels]
                for channel in range(channels):
                    gradient, wins = left[channel], not values[channel] < best[channel]
                    taken[channel] += gradient if wins else zero
                    left[channel] = zero if wins else gradient


@kernel
def cross_entropy(logits: Any, labels: Any, below: Any) -> float:
    """The batch's mean loss. Its gradient is written to `below`."""
    count, classes = logits.shape
    loss = 0.0
    for sample in range(count):
        largest, total = -math.inf, 0.0
        for label in range(classes):
            largest = max(largest, logits[sample, label])
        for label in range(classes):
            total += math.exp(logits[sample, label] - largest)
        for label in range(classes):
            chance = math.exp(logits[sample, label] - largest) / total
            # A smaller one would turn into denormal numbers further down, which are slow on many processors.
            below[sample, label] = ((0.0 if chance < 1e-20 else chance) - (label == labels[sample])) / count
        loss += math.log(total) + largest - logits[sample, labels[sample]]
    return loss / count
