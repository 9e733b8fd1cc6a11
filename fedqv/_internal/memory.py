"""How much memory a run may count on."""

import math
import os

import psutil

from fedqv.core.errors import require


def gigabytes_in(variable: str, example: int) -> float | None:
    """The limit that an environment variable sets, if it sets one."""
    if not (setting := os.environ.get(variable)):
        return None
    try:
        limit = float(setting)
    except ValueError:
        limit = math.nan
    require(limit > 0, f"{variable} must be a positive number, such as {example}, not {setting!r}")
    return limit


def memory_limit() -> float:
    """In bytes: FEDQV_MAX_MEMORY_GB, else this machine's memory and swap."""
    if limit := gigabytes_in("FEDQV_MAX_MEMORY_GB", example=64):
        return limit * 1e9
    return psutil.virtual_memory().total + psutil.swap_memory().total


def require_memory(needed: int, what: str, mend: str = "choose a smaller one") -> None:
    """Refuse a number of bytes above the limit."""
    limit = memory_limit()
    require(
        needed <= limit,
        f"{what} needs at least {needed / 1e9:,.1f} GB, and there are {limit / 1e9:,.1f}; {mend}, "
        "or set FEDQV_MAX_MEMORY_GB if the runs go to a larger machine",
    )
