"""Checks of constructor arguments that many attacks share."""

import math

from fedqv.core.errors import require


def positive(name: str, value: float) -> float:
    """The value, if it is finite and above 0."""
    require(0 < value < math.inf, f"attack.{name} is {value}: give a finite number above 0")
    return value


def not_negative(name: str, value: float) -> float:
    """The value, if it is finite and at least 0."""
    require(0 <= value < math.inf, f"attack.{name} is {value}: give a finite number from 0 up")
    return value


def fraction(name: str, value: float) -> float:
    """The value, if it is above 0 and at most 1."""
    require(0 < value <= 1, f"attack.{name} is {value}: give a share above 0 and at most 1, such as 0.5")
    return value


def whole(name: str, value: int, least: int = 1) -> int:
    """The value, if it is an integer from `least` up."""
    require(isinstance(value, int) and value >= least, f"attack.{name} is {value}: give a whole number from {least} up")
    return value


def require_class(name: str, value: int, classes: int) -> None:
    """Raise ConfigError unless the data has this class."""
    require(
        value < classes, f"attack.{name} is {value}, but the data has {classes} classes: choose from 0 to {classes - 1}"
    )
