"""Labelled samples, as parties, attacks and engines pass them around."""

from typing import NamedTuple

from torch import Tensor


class Samples(NamedTuple):
    """Inputs and their labels."""

    x: Tensor
    """float32: images as (count, channels, height, width), tables as (count, features)."""
    y: Tensor
    """(count,) int64 class numbers."""
