"""Where a data set comes from."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from fedqv.core.errors import DataError, FedQVError
from fedqv.data.dataset import Dataset


class Source(NamedTuple):
    """A data set that has been found and not yet read."""

    key: str
    """Tells it from other sources: the place, and every setting that changes how it is read."""
    files: list[Path]
    """It is read again when one of these changes."""
    read: Callable[[], Dataset]
    cache_name: str | None
    """The start of its cache file's name. None if it is not cached on disk."""
    version: object = None
    """It is also read again when this is no longer equal to what it was."""
    is_public: bool = False
    """Whether other users of the machine may read its cache file."""


@contextmanager
def reading(path: Path, form: str, mend: str = "restore it or save it again") -> Iterator[None]:
    """Name the file in whatever a decoder raises. Damaged input makes decoders raise nearly any type."""
    try:
        yield
    except FedQVError:
        raise
    except PermissionError as error:
        raise DataError(f"{error.filename or path} cannot be read: permission denied; make it readable") from error
    except MemoryError as error:
        raise DataError(f"{path} does not fit in memory; use a part of it") from error
    except Exception as error:
        raise DataError(f"{path} cannot be read as {form} ({short_message(error)}); {mend}") from error


def short_message(error: BaseException) -> str:
    """An error's message, short enough to quote."""
    return " ".join(str(error).split())[:200] or type(error).__name__
