"""LEAF's JSON: `users`, `num_samples`, and `user_data[user] = {x, y}`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from fedqv.core.errors import DataError
from fedqv.data.dataset import Dataset
from fedqv.data.limits import check_size
from fedqv.data.readers import arrays
from fedqv.data.readers.splits import ROLES, Role
from fedqv.data.source import reading


def find(folder: Path, as_before: bool = False) -> dict[Role, list[Path]]:
    """The files of each split that a LEAF folder has. Empty if it is not one."""

    def files(place: Path) -> list[Path]:
        return sorted(path for path in place.glob("*.json") if not path.name.startswith("."))

    def split(home: Path, role: Role) -> list[Path]:
        return next(filter(None, (files(home / word) for word in ROLES[role][: 1 if as_before else None])), [])

    roles = [role for role in ROLES if not (as_before and role == "validation")]
    layouts: list[dict[Role, list[Path]]] = []
    for home in (folder, folder / "data"):
        layouts += [{role: split(home, role) for role in roles}, {"training": files(home / "all_data")}]
    layouts.append({"training": files(folder)})
    found = next((layout for layout in layouts if any(map(_starts_like_leaf, layout["training"]))), {})
    return {role: files for role, files in found.items() if files}


def _starts_like_leaf(path: Path) -> bool:
    """Image folders hold JSON files too."""
    with path.open("rb") as file:
        start = file.read(4096).replace(b"\0", b"")
    return any(key in start for key in (b'"users"', b'"user_data"', b'"num_samples"'))


def read(origin: Path, layout: Mapping[Role, list[Path]]) -> Dataset:
    """A user's own LEAF data. Each user is a party."""
    splits, size = {}, 0
    shape: tuple[int, ...] | None = None
    for role, files in layout.items():
        xs, ys, parties = [], [], []
        for path in files:
            for user, x, y in users(path):
                shape = x.shape[1:] if shape is None else shape
                if x.shape[1:] != shape:
                    raise DataError(
                        f"{path}, user {user!r}: samples have shape {x.shape[1:]}, and earlier ones {shape}; "
                        "give all the same shape"
                    )
                if not np.isfinite(x).all():
                    raise DataError(f"{path}, user {user!r}: x has a value that is not finite; fill it in")
                check_size(size := size + x.nbytes, f"the start of {origin}")
                xs.append(x)
                ys += y.tolist()
                parties += [user] * len(y)
        if not xs:
            raise DataError(f"{files[0]} holds no samples; generate it again")
        with reading(origin, "LEAF data"):
            splits[role] = arrays.Arrays(np.concatenate(xs), np.array(ys), np.array(parties))
    # LEAF flattens FEMNIST's images and records no shape.
    if shape == (784,) and all(split.x.min() >= 0 and split.x.max() <= 1 for split in splits.values()):
        on_white = splits["training"].x.mean() > 0.5
        splits = {
            role: split._replace(x=(1 - split.x if on_white else split.x).reshape(-1, 28, 28))
            for role, split in splits.items()
        }
    return arrays.to_dataset(origin.stem, origin, splits)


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
