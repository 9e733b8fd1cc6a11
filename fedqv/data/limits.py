"""The largest data set of a user's that is read. Every worker holds the whole of it in memory."""

import math
import os

from fedqv.core.errors import DataError, require

DEFAULT_GB = 4.0


def check_size(size: float, what: object, mend: str = "use a part of it") -> None:
    """Refuse a number of bytes above the limit."""
    setting = os.environ.get("FEDQV_MAX_DATA_GB") or str(DEFAULT_GB)
    try:
        limit = float(setting)
    except ValueError:
        limit = math.nan
    require(limit > 0, f"FEDQV_MAX_DATA_GB must be a positive number, such as 8, not {setting!r}")
    if size > limit * 1e9:
        raise DataError(
            f"{what} takes {size / 1e9:.3g} GB, above the limit of {limit:g} GB; {mend}, or raise FEDQV_MAX_DATA_GB"
        )
