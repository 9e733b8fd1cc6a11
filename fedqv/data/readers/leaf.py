"""LEAF's JSON: `users`, `num_samples`, and `user_data[user] = {x, y}`."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fedqv.data.source import reading
from fedqv.errors import DataError


def users(path: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each user of one file who has samples: the id, x as float32, and y as it is written."""
    with reading(path, "LEAF JSON"):
        # Turning each user's lists into arrays at once keeps only one user's Python floats in memory.
        content = json.loads(path.read_bytes(), object_hook=_pack)
        if not isinstance(content, dict) or not isinstance(content.get("user_data"), dict):
            raise DataError(f"{path} is not LEAF JSON: it has no user_data; move it out of the folder")
        stated = dict(zip(map(str, content.get("users", ())), content.get("num_samples", ()), strict=False))
        if absent := [user for user in map(str, content.get("users", ())) if user not in content["user_data"]]:
            raise DataError(f"{path} lists user {absent[0]!r} but has no user_data for it; generate the file again")
        for user, data in content["user_data"].items():
            x, y = data["x"], np.asarray(data["y"])
            if not isinstance(x, np.ndarray):
                raise DataError(f"{path}, user {user!r}: x must hold numbers, equally many a sample; encode text first")
            if not len(x) == len(y) == stated.get(user, len(y)):
                raise DataError(
                    f"{path}, user {user!r}: x has {len(x)} samples, y has {len(y)} and num_samples says "
                    f"{stated.get(user, 'nothing')}; generate the file again"
                )
            if len(y):
                yield user, x, y


def _pack(mapping: dict) -> dict:
    if isinstance(mapping.get("x"), list):
        try:
            x = np.array(mapping["x"])
        except ValueError:
            return mapping
        if x.dtype.kind in "biuf":
            with np.errstate(over="ignore"):
                mapping["x"] = x.astype(np.float32)
    return mapping
