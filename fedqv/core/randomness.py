"""Random streams keyed by (seed, purpose, round, party), so that no draw depends on any other."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def stream_key(seed: int, purpose: str, round: int = 0, party: int = 0) -> int:
    """A 63-bit seed that belongs to this key alone."""
    digest = hashlib.sha256(f"{seed}/{purpose}/{round}/{party}".encode()).digest()
    return int.from_bytes(digest[:8], "little") >> 1


def stream(seed: int, purpose: str, round: int = 0, party: int = 0) -> np.random.Generator:
    """The random generator of one key, which no other draw affects.

    Args:
        seed: The run's seed.
        purpose: Any text that tells this use from others.
        round: The round, if the draws belong to one.
        party: The party, if they belong to one.

    Examples:
        >>> stream(0, "my attack", round=3).random() == stream(0, "my attack", round=3).random()
        True
    """
    return np.random.default_rng(stream_key(seed, purpose, round, party))


@contextmanager
def seeded_torch(key: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's global generator, which initialisers and dropout draw from, and put it back afterwards."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(key)
        if gpus:
            torch.cuda.manual_seed(key)
        yield


def seed_globals(key: int) -> None:
    """Seed the global generators of Python, NumPy and torch (on the CPU)."""
    random.seed(key)
    np.random.seed(key % 2**32)  # noqa: NPY002
    torch.default_generator.manual_seed(key)


@contextmanager
def seeded_globals(key: int) -> Iterator[None]:
    """`seed_globals`, with the caller's own random state put back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            seed_globals(key)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
