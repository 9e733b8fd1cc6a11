"""Checks of constructor arguments that rules and attacks share."""

import math
from numbers import Integral, Real

from fedqv.core.errors import require


def whole(name: str, value: int, least: int = 0) -> int:
    """The value, if it is an integer from `least` up."""
    valid = isinstance(value, Integral) and not isinstance(value, bool) and value >= least
    require(valid, f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def positive(name: str, value: float) -> float:
    """The value, if it is finite and above 0."""
    require(isinstance(value, Real) and 0 < value < math.inf, f"{name} must be a positive number, not {value!r}")
    return float(value)


def between(name: str, value: float, low: float, high: float = math.inf) -> float:
    """The value, if it is finite and within the bounds."""
    valid = isinstance(value, Real) and math.isfinite(value) and low <= value <= high
    bounds = f"from {low:g} up" if high == math.inf else f"between {low:g} and {high:g}"
    require(valid, f"{name} must be a number {bounds}, not {value!r}")
    return float(value)


def below_one(name: str, value: float) -> float:
    """The value, if it is at least 0 and below 1."""
    require(isinstance(value, Real) and 0 <= value < 1, f"{name} must be at least 0 and below 1, not {value!r}")
    return float(value)


def fraction(name: str, value: float) -> float:
    """The value, if it is above 0 and at most 1."""
    require(isinstance(value, Real) and 0 < value <= 1, f"{name} must be above 0 and at most 1, not {value!r}")
    return float(value)


def require_class(name: str, value: int, classes: int) -> None:
    """Raise ConfigError unless the data has this class."""
    require(value < classes, f"{name} is {value}, but the data has {classes} classes: choose from 0 to {classes - 1}")
