"""Changing a setting of the process for a while."""

from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from typing import Any


@contextmanager
def overriding(mapping: MutableMapping[str, Any], changes: Mapping[str, Any]) -> Iterator[None]:
    """For `os.environ`, or for `vars` of a module."""
    before = {key: mapping[key] for key in changes if key in mapping}
    mapping.update(changes)
    try:
        yield
    finally:
        for key in changes:
            mapping.pop(key, None)
        mapping.update(before)
