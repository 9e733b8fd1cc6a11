"""Where the float64 sums over long updates run. On one CPU thread they would take as long as a GPU's training."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Shorter vectors stay in the CPU's cache, and are not worth the journey.
_SHORTEST_MOVED = 1 << 17
_accelerator: ContextVar[str] = ContextVar("accelerator", default="cpu")


@contextmanager
def offloading(accelerator: str) -> Iterator[None]:
    """Holds for a whole run, so that the parties, the attackers and the server round equal updates alike."""
    token = _accelerator.set(accelerator)
    try:
        yield
    finally:
        _accelerator.reset(token)


def device_for(length: int) -> str:
    """The device for sums over vectors of this length. Their inputs and results stay on the CPU."""
    return _accelerator.get() if length >= _SHORTEST_MOVED else "cpu"
