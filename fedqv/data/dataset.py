"""A parsed data set, before it is shared among parties."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    """The training, the test or the validation part of a data set."""

    x: np.ndarray
    """uint8 (pixels from 0 to 255) or float32; (count, channels, height, width) or (count, features)."""
    y: np.ndarray
    """(count,) class numbers."""
    writer: np.ndarray | None = None
    """(count,) whose each sample is, as an index into the data set's writers."""

    def take(self, rows: np.ndarray) -> "Split":
        return Split(self.x[rows], self.y[rows], None if self.writer is None else self.writer[rows])


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Decoded samples. Many runs share one, so nothing may write to its arrays."""

    name: str
    """Short, and safe in a folder name."""
    train: Split
    test: Split | None
    """None if the data comes with no test set."""
    class_names: tuple[str, ...]
    writers: tuple[str, ...]
    """Writer ids in the order of their SHA-256 digests, which is also the order of the samples. Maybe none."""
    mean: np.ndarray
    std: np.ndarray
    """The moments of `train`, per channel or feature."""
    checksum: str
    """SHA-256 of the decoded content."""
    remark: str = ""
    """What the reader left out or changed."""
    validation: Split | None = None
    """None if the data comes with no validation set. Its samples have no writers."""
    feature_names: tuple[str, ...] = ()
    """Of a table: each feature's column, as COLUMN=VALUE where that is one-hot encoded."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.train.x.shape[1:])

    @property
    def classes(self) -> int:
        return len(self.class_names)

    @property
    def splits(self) -> dict[str, Split]:
        """Those that it has, by their fields' names."""
        return {name: split for name in ("train", "test", "validation") if (split := getattr(self, name)) is not None}

    def summary(self) -> str:
        """One line on what was read."""
        samples = f"{sum(len(split.y) for split in self.splits.values()):,} samples"
        samples += "" if self.validation is None else f" ({len(self.validation.y):,} for validation)"
        form = f"{self.shape[0]:,} features" if len(self.shape) == 1 else "×".join(map(str, self.shape)) + " pixels"
        classes = ", ".join(self.class_names[:6]) + (", …" if self.classes > 6 else "")
        return "; ".join(filter(None, [f"{samples}, {form}, {self.classes:,} classes ({classes})", self.remark]))

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, shape={self.shape}, classes={self.classes}, checksum={self.checksum[:12]!r})"


def assemble(
    name: str,
    train: Split,
    test: Split | None,
    class_names: Sequence[object],
    writers: Sequence[str] = (),
    validation: Split | None = None,
) -> Dataset:
    """Bring what a reader found into the one form that does not depend on the files' layout."""
    ranked = sorted(range(len(writers)), key=lambda i: hashlib.sha256(writers[i].encode(errors="replace")).digest())
    rank = np.argsort(ranked)
    splits = [_canonical(split, rank) for split in (train, test, validation) if split is not None]
    digest = hashlib.sha256(f"{len(class_names)} classes{'' if validation is None else ', validation'}".encode())
    for array in (array for split in splits for array in split if array is not None):
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.data)
    mean, std = moments(splits[0].x)
    return Dataset(
        name=safe_name(name),
        train=splits[0],
        test=None if test is None else splits[1],
        class_names=tuple(map(str, class_names)),
        writers=tuple(writers[i] for i in ranked),
        mean=mean,
        std=std,
        checksum=digest.hexdigest(),
        validation=None if validation is None else splits[-1],
    )


def remarked(dataset: Dataset, lists: Mapping[str, Sequence[str]]) -> Dataset:
    """With a remark such as `left out: id, date`, for each list that is not empty."""
    return replace(dataset, remark="; ".join(f"{what}: {', '.join(names)}" for what, names in lists.items() if names))


def safe_name(name: str) -> str:
    """A name that any file system accepts.

    >>> safe_name("Q3 results (final)")
    'q3-results-final'
    """
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[:24].strip("-") or "data"


def _canonical(split: Split, rank: np.ndarray) -> Split:
    x = np.ascontiguousarray(split.x, dtype=np.uint8 if split.x.dtype == np.uint8 else "<f4")
    y = np.ascontiguousarray(split.y, dtype="<i8")
    if split.writer is None:
        return Split(x, y)
    writer = rank[split.writer].astype("<i8")
    return Split(x, y, writer).take(np.argsort(writer, kind="stable"))


def moments(x: np.ndarray, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each channel or feature, with bytes on the [0, 1] scale.

    A constant one gets a deviation of 1, so that dividing by it is harmless.

    >>> moments(np.array([[1.0, 5.0], [5.0, 5.0]], dtype=np.float32))
    (array([3., 5.], dtype=float32), array([2., 1.], dtype=float32))
    """
    chosen = np.arange(len(x)) if rows is None else rows
    step = max(1, 2**20 // x[0].size)

    def blocks() -> Iterable[np.ndarray]:
        for start in range(0, len(chosen), step):
            block = x[chosen[start : start + step]]
            yield block.reshape(len(block), x.shape[1], -1).astype(np.float64)

    count = len(chosen) * x[0, 0].size
    if x.dtype == np.uint8:
        # Sums of bytes and of their squares are exact in float64, so every machine gets the same result.
        sums = np.sum([(b.sum(axis=(0, 2)), np.einsum("ncp,ncp->c", b, b)) for b in blocks()], axis=0) / count
        mean, variance = sums[0] / 255, np.maximum(sums[1] - sums[0] ** 2, 0) / 255**2
    else:
        mean = np.sum([b.sum(axis=(0, 2)) for b in blocks()], axis=0) / count
        variance = np.sum([np.square(b - mean[:, None]).sum(axis=(0, 2)) for b in blocks()], axis=0) / count
    std = np.sqrt(variance).astype(np.float32)
    return mean.astype(np.float32), np.where(std > 0, std, np.float32(1))
