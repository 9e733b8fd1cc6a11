"""A folder of images with a directory for each class."""

import math
import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fedqv.core.errors import DataError
from fedqv.data.dataset import Dataset, Split, assemble, remarked
from fedqv.data.limits import check_size
from fedqv.data.readers.arrays import as_pixels
from fedqv.data.readers.image_folders import FORMATS, Layout
from fedqv.data.readers.labels import encode_classes
from fedqv.data.source import reading

# Pillow reads grey images with all their 16 bits, and colour ones with the upper 8.
_PLAIN, _DEEP, _CUT_TO_8 = range(3)


def read(folder: Path, layout: Layout, side: int | None, only_8_bits: bool = False) -> Dataset:
    """The data set in a folder of images, resized to `side` if that is given."""
    listings = list(layout.listings.values())
    files, labels = zip(*(entry for listing in listings for entry in listing), strict=True)
    y, classes = encode_classes(labels, lambda row: str(files[row].parent))
    trained = {label for _, label in listings[0]}
    if strays := [file for file, label in zip(files, labels, strict=True) if label not in trained]:
        raise DataError(f"{strays[0].parent} is a class without training images; name it as in the training folder")
    check_size(len(files) * (side or 0) ** 2, folder, "lower data.image_size")
    x: np.ndarray = np.empty(0, dtype=np.uint8)
    depths = np.zeros(len(files), dtype=np.int8)
    for row, file in enumerate(files):
        pixels, depths[row] = _decode(file, side, only_8_bits)
        if row and pixels.shape[1:] != x.shape[2:]:
            raise DataError(
                f"{file} is {pixels.shape[2]}×{pixels.shape[1]} pixels but {files[0]} is {x.shape[3]}×{x.shape[2]}; "
                "set data.image_size, such as 32, to resize them all"
            )
        shape, dtype = max(pixels.shape, x.shape[1:]), np.promote_types(x.dtype, pixels.dtype)
        if (shape, dtype) != (x.shape[1:], x.dtype):  # the first image, the first in colour, or the first of 16 bits
            check_size(len(files) * math.prod(shape) * dtype.itemsize, folder, "set a smaller data.image_size")
            earlier, x = x, np.empty((len(files), *shape), dtype)
            x[:row] = earlier[:row] if row else 0
        x[row] = pixels
    x = x if only_8_bits else _on_one_scale(x, depths, folder)
    ends = np.cumsum([len(listing) for listing in listings[:-1]], dtype=int)
    done = dict(zip(layout.listings, map(Split, np.split(x, ends), np.split(y, ends)), strict=True))
    dataset = assemble(folder.name, done["training"], done.get("test"), classes, validation=done.get("validation"))
    return remarked(dataset, {"left out": layout.left_out})


def _on_one_scale(x: np.ndarray, depths: np.ndarray, folder: Path) -> np.ndarray:
    """16-bit files often hold 10 or 12 bits, so white is the largest value of as many bits as the folder uses."""
    if (cut := depths == _CUT_TO_8).any() and x[cut].max() < 64:
        raise DataError(
            f"{folder} has 16-bit colour images that use only their low bits, which cannot be read; "
            "save them as 16-bit grey, or scale them to 8 bits"
        )
    if not (deep := depths == _DEEP).any():
        return x
    white = 2 ** max(8, int(x.max(axis=(1, 2, 3))[deep].max()).bit_length()) - 1
    x /= np.where(deep, white, 255).astype(np.float32)[:, None, None, None]
    return as_pixels([x], folder)[0]


def _decode(path: Path, side: int | None, only_8_bits: bool) -> tuple[np.ndarray, int]:
    """(channels, height, width), as a viewer shows the image on white, and its depth. One channel if it is grey."""
    mend = f"remove it, or save it as one of {', '.join(FORMATS)}"
    with reading(path, "an image", mend), Image.open(path, formats=FORMATS) as opened:
        # A camera's MPO is a JPEG with previews behind it.
        if getattr(opened, "n_frames", 1) > 1 and opened.format != "MPO":
            raise DataError(f"{path} has several frames; save each as a file of its own")
        depth = _CUT_TO_8 if any(re.search(r";16[BLN]", str(tile.args)) for tile in opened.tile) else _PLAIN
        image = ImageOps.exif_transpose(opened)
        if image.mode.startswith(("I", "F")):
            if image.mode == "F" or (image.mode == "I" and opened.format == "TIFF"):
                raise DataError(
                    f"{path} has signed or 32-bit pixels, whose range is unknown; save it with 8 or 16 bits"
                )
            if not only_8_bits:
                image = Image.fromarray(np.asarray(image).astype(np.float32))
                return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR) if side else image)[None], _DEEP
            image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("RGB")
        if side:
            image = image.resize((side, side), Image.Resampling.BILINEAR)
        pixels = np.asarray(image).transpose(2, 0, 1)
    return pixels[:1] if (pixels == pixels[0]).all() else pixels, depth
