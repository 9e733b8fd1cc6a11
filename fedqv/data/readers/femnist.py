"""FEMNIST, from LEAF's JSON or from the Parquet file of flwrlabs/femnist."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from fedqv.core.errors import DataError
from fedqv.data.dataset import Dataset, Split, assemble
from fedqv.data.readers import leaf
from fedqv.data.source import reading

CLASSES = 62
_SIDE = 28
_PIXELS = _SIDE * _SIDE
_MEND = "delete it to have the data downloaded again, or replace it"

Chunk = tuple[list[str], np.ndarray, np.ndarray]
"""Each image's writer, its pixels as a row of bytes, and its class."""


def read(files: list[Path]) -> Dataset:
    """All images as one training set, inverted to light ink on black like MNIST's."""
    owners: list[str] = []
    pixels, labels = [], []
    for path in files:
        for writers, x, y in (_parquet if path.suffix == ".parquet" else _json)(path):
            if y.dtype.kind not in "iu" or y.ndim != 1 or y.min() < 0 or y.max() >= CLASSES:
                raise DataError(f"{path} has a label that is not one of FEMNIST's, 0 to {CLASSES - 1}; {_MEND}")
            owners += writers
            pixels.append(255 - x)
            labels.append(y)
    if not owners:
        raise DataError(f"{files[0]} holds no images; {_MEND}")
    x, y = np.concatenate(pixels), np.concatenate(labels)
    names, writer = np.unique(owners, return_inverse=True)
    # Sorted by content, since the layouts order a writer's images differently.
    order = np.argsort(x.view(f"S{_PIXELS}").ravel(), kind="stable")
    order = order[np.argsort(y[order], kind="stable")]
    train = Split(x.reshape(-1, 1, _SIDE, _SIDE), y, writer).take(order)
    return assemble("femnist", train, None, range(CLASSES), names.tolist())


def _json(path: Path) -> Iterator[Chunk]:
    for writer, x, y in leaf.users(path):
        if x.size != len(y) * _PIXELS or not (x.min() >= 0 and x.max() <= 1):
            raise DataError(f"{path}, user {writer!r}: a FEMNIST image is {_PIXELS} numbers from 0 to 1; {_MEND}")
        yield [writer] * len(y), np.rint(x * 255).astype(np.uint8).reshape(-1, _PIXELS), y


def _parquet(path: Path) -> Iterator[Chunk]:
    from pyarrow.parquet import ParquetFile  # slow to import, and most runs never need it

    with reading(path, "FEMNIST's Parquet file", _MEND), ParquetFile(path, page_checksum_verification=True) as file:
        for batch in file.iter_batches(columns=["image", "writer_id", "character"]):
            images = [Image.open(io.BytesIO(image["bytes"])).convert("L") for image in batch["image"].to_pylist()]
            if any(image.size != (_SIDE, _SIDE) for image in images):
                raise DataError(f"{path} has an image that is not {_SIDE}×{_SIDE}; {_MEND}")
            x = np.frombuffer(b"".join(image.tobytes() for image in images), dtype=np.uint8).reshape(-1, _PIXELS)
            yield list(map(str, batch["writer_id"].to_pylist())), x, np.array(batch["character"].to_pylist())
