"""The largest data set of a user's that is read. Every worker holds the whole of it in memory."""

from fedqv._internal.memory import gigabytes_in
from fedqv.core.errors import DataError

DEFAULT_GB = 4.0


def check_size(size: float, what: object, mend: str = "use a part of it") -> None:
    """Refuse a number of bytes above the limit."""
    limit = gigabytes_in("FEDQV_MAX_DATA_GB", example=8) or DEFAULT_GB
    if size > limit * 1e9:
        raise DataError(
            f"{what} takes {size / 1e9:.3g} GB, above the limit of {limit:g} GB; {mend}, or raise FEDQV_MAX_DATA_GB"
        )
