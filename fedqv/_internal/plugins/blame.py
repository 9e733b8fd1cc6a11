"""Naming the plug-in, and the line of the user's code, behind an exception."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from fedqv._internal.plugins.libraries import is_library_file
from fedqv.core.errors import FedQVError, PluginError


def one_line(error: BaseException) -> str:
    message = " ".join(str(error).split())
    return message if isinstance(error, FedQVError) else f"{type(error).__name__}: {message}"


@contextmanager
def blame(who: str, home: str | None = None) -> Iterator[None]:
    """Turn any unplanned exception into a PluginError that starts with `who`.

    It names the innermost line of the user's code, or else of the file `home`, for a plug-in in an installed package.
    """
    try:
        yield
    except FedQVError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if not is_library_file(f.filename)] or [f for f in frames if f.filename == home]
        place = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
        raise PluginError(f"{who} raised {type(error).__name__}{place}: {' '.join(str(error).split())}") from error
