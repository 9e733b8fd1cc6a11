"""The pieces of the convolutions that training and inference share."""

from typing import Any

from fedqv.local.engines.compiler import inlined
from fedqv.local.engines.fused.layout import TAPS
from fedqv.local.engines.fused.vectors import dot, if_greater, loads
from fedqv.local.engines.fused.winograd import outputs4


@inlined
def conv1_tile(band: Any, filters: Any, x: int) -> Any:
    """Columns x and x + 1 of four output rows: two pooling windows. F(4, 5) down the image, plain sums across it.

    `band` is indexed by (point, column) and `filters` by (point, tap). One holds vectors and the other numbers.
    """
    left0, right0 = _two_columns(band, filters, 0, x)
    left1, right1 = _two_columns(band, filters, 1, x)
    left2, right2 = _two_columns(band, filters, 2, x)
    left3, right3 = _two_columns(band, filters, 3, x)
    left4, right4 = _two_columns(band, filters, 4, x)
    left5, right5 = _two_columns(band, filters, 5, x)
    left6, right6 = _two_columns(band, filters, 6, x)
    left7, right7 = _two_columns(band, filters, 7, x)
    left = outputs4((left0, left1, left2, left3, left4, left5, left6, left7))
    right = outputs4((right0, right1, right2, right3, right4, right5, right6, right7))
    return (left[0], right[0], left[1], right[1]), (left[2], right[2], left[3], right[3])


@inlined
def _two_columns(band: Any, filters: Any, point: int, x: int) -> Any:
    taps, pixels = loads(filters, (point, 0), 1, TAPS), loads(band, (point, x), 1, 6)
    return dot(taps, pixels), dot(taps, pixels[1:])


@inlined
def pool(window: Any, bias: Any) -> Any:
    """Max-pooling, bias and ReLU of a 2×2 window, given row by row. The NaN of a diverged channel passes through."""
    a, b, c, d = window
    return relu(_larger(_larger(a, b), _larger(c, d)) + bias)


@inlined
def winner(window: Any, row_length: int) -> Any:
    """How far the largest value lies from the window's corner. The first wins a tie, as in PyTorch."""
    a, b, c, d = window
    upper, lower = if_greater(b, a, 1, 0), if_greater(d, c, row_length + 1, row_length)
    return if_greater(_larger(c, d), _larger(a, b), lower, upper)


@inlined
def relu(vector: Any) -> Any:
    return if_greater(0, vector, 0, vector)


@inlined
def _larger(a: Any, b: Any) -> Any:
    return if_greater(b, a, b, a)
