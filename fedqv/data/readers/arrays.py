"""A user's arrays, in whichever layout and scale, as a data set."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedqv.core.errors import DataError
from fedqv.data.dataset import Dataset, Split, assemble
from fedqv.data.limits import check_size
from fedqv.data.readers.labels import encode_classes, encode_parties

_SPLITS = ("training", "test")
_MAX_CHANNELS_LAST = 4


class Arrays(NamedTuple):
    """One split, as a user's arrays hold it."""

    x: np.ndarray
    y: np.ndarray
    party: np.ndarray | None = None


def to_dataset(name: str, origin: object, splits: list[Arrays]) -> Dataset:
    """The training arrays, then the test arrays if there are any."""
    splits = [_checked(split, f"{origin}, {kind} set") for split, kind in zip(splits, _SPLITS, strict=False)]
    first, last = splits[0], splits[-1]
    if first.x.shape[1:] != last.x.shape[1:]:
        raise DataError(
            f"{origin}: training samples have shape {first.x.shape[1:]} and test samples {last.x.shape[1:]}; "
            "give all the same shape"
        )
    if (first.party is None) != (last.party is None):
        raise DataError(f"{origin} has parties for only one of its training and test sets; give them for both")
    count = len(first.y)

    def where(row: int) -> str:
        return f"{origin}, training sample {row}" if row < count else f"{origin}, test sample {row - count}"

    y, classes = encode_classes([label for split in splits for label in split.y.tolist()], where)
    ids = [party for split in splits if split.party is not None for party in split.party.tolist()]
    party, parties = encode_parties(ids, where) if ids else (None, [])
    xs = [split.x for split in splits]
    xs = _as_floats(xs, origin) if first.x.ndim == 2 else as_pixels(xs, origin)
    done = [
        Split(x, y[rows], None if party is None else party[rows])
        for x, rows in zip(xs, (slice(count), slice(count, None)), strict=False)
    ]
    return assemble(name, done[0], done[1] if len(done) > 1 else None, classes, parties)


def _checked(split: Arrays, place: str) -> Arrays:
    x, y, party = split
    if x.dtype.kind not in "biuf":
        raise DataError(f"{place}: x must hold real numbers, not {x.dtype}; encode it as numbers")
    if not x.size or not 1 <= x.ndim <= 4:
        raise DataError(f"{place}: x has shape {x.shape}; give one row of features, or one image, for each sample")
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and y.dtype.kind in "biuf" and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)
    for kind, values in (("y", y), ("party", party)):
        if values is not None and values.shape != (len(x),):
            raise DataError(f"{place}: x has {len(x)} samples but {kind} has shape {values.shape}; give one for each")
    if x.dtype.kind == "f":
        fits = (np.abs(x) <= np.finfo(np.float32).max).reshape(len(x), -1).all(axis=1)
        if not fits.all():
            raise DataError(f"{place}, sample {fits.argmin()}: a value is NaN or too large; mend or remove the sample")
    if x.ndim in (1, 3):
        x = x[:, None]
    elif x.ndim == 4 and x.shape[3] <= _MAX_CHANNELS_LAST and x.shape[3] < x.shape[1]:
        x = x.transpose(0, 3, 1, 2)
    return Arrays(x, y, party)


def _as_floats(xs: list[np.ndarray], origin: object) -> list[np.ndarray]:
    check_size(4 * sum(x.size for x in xs), origin)
    return [x.astype(np.float32, copy=False) for x in xs]


def as_pixels(xs: list[np.ndarray], origin: object) -> list[np.ndarray]:
    """Bytes where that loses nothing, else floats from 0 to 1."""
    low, high = min(float(x.min()) for x in xs), max(float(x.max()) for x in xs)
    scale = 255 if high <= 1 else 1
    if low >= 0 and high <= 255 and all(_whole(x, scale) for x in xs):
        return [np.concatenate([np.rint(block).astype(np.uint8) for block in _scaled(x, scale)]) for x in xs]
    if low >= 0 and high <= 1:
        return _as_floats(xs, origin)
    raise DataError(
        f"{origin}: pixels run from {low:g} to {high:g}; give whole numbers from 0 to 255 or floats from 0 to 1, "
        "not normalised, or flatten samples that are not images"
    )


def _whole(x: np.ndarray, scale: int) -> bool:
    return x.dtype.kind != "f" or all(np.abs(block - np.rint(block)).max() < 1e-3 for block in _scaled(x, scale))


def _scaled(x: np.ndarray, scale: int) -> Iterator[np.ndarray]:
    step = max(1, 2**20 // x[0].size)
    return (x[start : start + step].astype(np.float32) * scale for start in range(0, len(x), step))
