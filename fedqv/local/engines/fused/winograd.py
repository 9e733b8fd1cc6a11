"""Winograd's minimal filtering for 5 taps: F(2, 5) gives 2 outputs from 6 products, and F(4, 5) gives 4 from 8.

    outputs(inputs(pixels) * filters(taps)) == the correlation of the pixels with the taps

The products belong to the points 0, ±1, ±2, (±½,) ∞. Applied along both axes, a scheme covers a 5×5 filter, and sums
over input channels happen before `outputs`. Every function maps a tuple of vectors to another.
"""

from typing import Any

from fedqv.local.engines.compiler import inlined


@inlined
def inputs2(pixels: Any) -> Any:
    d0, d1, d2, d3, d4, d5 = pixels
    even1, odd1 = d4 - 4.0 * d2, d3 - 4.0 * d1
    even2, odd2 = d4 - d2, d3 - d1
    first, last = even2 + 4.0 * (d0 - d2), (d5 - d3) - 4.0 * odd2
    return first, even1 + odd1, even1 - odd1, even2 + 2.0 * odd2, even2 - 2.0 * odd2, last


@inlined
def filters2(taps: Any) -> Any:
    plus1, minus1 = _at_both_signs(taps, 1.0, -1 / 6)
    plus2, minus2 = _at_both_signs(taps, 2.0, 1 / 24)
    return 0.25 * taps[0], plus1, minus1, plus2, minus2, taps[4]


@inlined
def outputs2(products: Any) -> Any:
    m0, m1, m2, m3, m4, m5 = products
    return m0 + (m1 + m2) + (m3 + m4), m5 + (m1 - m2) + 2.0 * (m3 - m4)


@inlined
def inputs4(pixels: Any) -> Any:
    d0, d1, d2, d3, d4, d5, d6, d7 = pixels
    even1, odd1 = d2 + d6 - 4.25 * d4, d1 + d5 - 4.25 * d3
    even2, odd2 = d6 + 0.25 * d2 - 1.25 * d4, d5 + 0.25 * d1 - 1.25 * d3
    even3, odd3 = d6 + 4.0 * d2 - 5.0 * d4, d5 + 4.0 * d1 - 5.0 * d3
    return (
        d0 - d6 + 5.25 * (d4 - d2),
        even1 + odd1,
        even1 - odd1,
        even2 + 2.0 * odd2,
        even2 - 2.0 * odd2,
        even3 + 0.5 * odd3,
        even3 - 0.5 * odd3,
        d7 - d1 + 5.25 * (d3 - d5),
    )


@inlined
def filters4(taps: Any) -> Any:
    plus1, minus1 = _at_both_signs(taps, 1.0, -2 / 9)
    plus2, minus2 = _at_both_signs(taps, 2.0, 1 / 90)
    plus_half, minus_half = _at_both_signs(taps, 0.5, 32 / 45)
    return taps[0], plus1, minus1, plus2, minus2, plus_half, minus_half, taps[4]


@inlined
def outputs4(products: Any) -> Any:
    m0, m1, m2, m3, m4, m5, m6, m7 = products
    even1, even2, even3 = m1 + m2, m3 + m4, m5 + m6
    odd1, odd2, odd3 = m1 - m2, m3 - m4, m5 - m6
    return (
        (m0 + even1) + (even2 + even3),
        odd1 + 2.0 * odd2 + 0.5 * odd3,
        even1 + 4.0 * even2 + 0.25 * even3,
        m7 + odd1 + 8.0 * odd2 + 0.125 * odd3,
    )


@inlined
def _at_both_signs(taps: Any, point: float, scale: float) -> Any:
    """The polynomial whose coefficients are the taps, at the point and at its negative, times the scale."""
    g0, g1, g2, g3, g4 = taps
    square = point * point
    even, odd = g0 + square * (g2 + square * g4), point * (g1 + square * g3)
    return scale * (even + odd), scale * (even - odd)
