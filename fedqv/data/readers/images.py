"""A folder of images with a directory for each class."""

import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fedqv.core.errors import DataError
from fedqv.data.dataset import Dataset, Split, assemble
from fedqv.data.limits import check_size
from fedqv.data.readers.labels import encode_classes
from fedqv.data.source import reading

Listing = list[tuple[Path, str]]
"""Each image's file and label."""

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_TRAIN = ("train", "training")
_TEST = ("test", "testing", "val", "valid", "validation")
# Anything else must open as an image, so that a format which cannot be read is never dropped unseen.
_STRAY_NAMES = {"__macosx", "__pycache__", "@eadir", "fedqv-cache", "icon\r", "license", "licence", "readme"}
_STRAY_ENDINGS = {".csv", ".db", ".html", ".identifier", ".ini", ".json", ".log", ".md", ".txt", ".xml", ".xmp"}


def find(folder: Path) -> list[Listing]:
    """The training images, then the test images if the folder has train/ and test/."""
    children = {child.name.lower(): child for child in _entries(folder) if child.is_dir()}
    train, test = (next((children[name] for name in names if name in children), None) for names in (_TRAIN, _TEST))
    # Unless it holds class folders, train/ is the class of trains.
    if train is None or not any(child.is_dir() for child in _entries(train)):
        return [_list(folder)]
    return [_list(split) for split in (train, test) if split is not None]


def _entries(folder: Path) -> list[Path]:
    return [
        folder / name
        for name in sorted(os.listdir(folder))  # noqa: PTH208 (sorting names is the same on every system)
        if not name.startswith(".") and name.lower() not in _STRAY_NAMES
    ]


def _files(path: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    if not path.is_dir():
        return [] if path.suffix.lower() in _STRAY_ENDINGS else [path]
    if (real := path.resolve()) in above:
        raise DataError(f"{path} is a link to a folder that holds it; remove the link")
    return [file for entry in _entries(path) for file in _files(entry, (*above, real))]


def _list(folder: Path) -> Listing:
    entries = _entries(folder)
    listing = [(file, entry.name) for entry in entries if entry.is_dir() for file in _files(entry, (folder.resolve(),))]
    if not listing:
        raise DataError(
            f"{folder} has no class folders with images, and no LEAF files; "
            "lay it out as CLASS/IMAGE.png, or give the path of a table or .npz file in data.name"
        )
    endings = {ending for ending, form in Image.registered_extensions().items() if form in _FORMATS}
    if loose := [entry for entry in entries if entry.suffix.lower() in endings and entry.is_file()]:
        raise DataError(f"{loose[0]} is in no class folder; move it into one, or out of {folder}")
    return listing


def read(folder: Path, listings: list[Listing], side: int | None) -> Dataset:
    """The data set in a folder of images, resized to `side` if that is given."""
    files, labels = zip(*(entry for listing in listings for entry in listing), strict=True)
    y, classes = encode_classes(labels, lambda row: str(files[row].parent))
    trained = {label for _, label in listings[0]}
    if strays := [file for file, label in listings[-1] if label not in trained]:
        raise DataError(f"{strays[0].parent} is a class without training images; name it as in the training folder")
    check_size(len(files) * (side or 0) ** 2, folder, "lower data.image_size")
    x: np.ndarray = np.empty(0, dtype=np.uint8)
    for row, file in enumerate(files):
        pixels = _decode(file, side)
        if row and pixels.shape[1:] != x.shape[2:]:
            raise DataError(
                f"{file} is {pixels.shape[2]}×{pixels.shape[1]} pixels but {files[0]} is {x.shape[3]}×{x.shape[2]}; "
                "set data.image_size, such as 32, to resize them all"
            )
        if not row or len(pixels) > x.shape[1]:  # the first image, or the first in colour
            check_size(len(files) * pixels.size, folder, "set a smaller data.image_size")
            x = x.repeat(3, axis=1) if row else np.empty((len(files), *pixels.shape), dtype=np.uint8)
        x[row] = pixels
    count = len(listings[0])
    test = Split(x[count:], y[count:]) if len(listings) > 1 else None
    return assemble(folder.name, Split(x[:count], y[:count]), test, classes)


def _decode(path: Path, side: int | None) -> np.ndarray:
    """(channels, height, width) bytes, as a viewer shows the image on white. One channel if it is grey."""
    mend = f"remove it, or save it as one of {', '.join(_FORMATS)}"
    with reading(path, "an image", mend), Image.open(path, formats=_FORMATS) as opened:
        # A camera's MPO is a JPEG with previews behind it.
        if getattr(opened, "n_frames", 1) > 1 and opened.format != "MPO":
            raise DataError(f"{path} has several frames; save each as a file of its own")
        image = ImageOps.exif_transpose(opened)
        if image.mode.startswith(("I", "F")):
            values = np.asarray(image)
            if image.mode == "F" or (image.mode == "I" and opened.format == "TIFF"):
                raise DataError(
                    f"{path} has signed or 32-bit pixels, whose range is unknown; save it with 8 or 16 bits"
                )
            image = Image.fromarray(np.rint(values / 257).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("RGB")
        if side:
            image = image.resize((side, side), Image.Resampling.BILINEAR)
        pixels = np.asarray(image).transpose(2, 0, 1)
    return pixels[:1] if (pixels == pixels[0]).all() else pixels
