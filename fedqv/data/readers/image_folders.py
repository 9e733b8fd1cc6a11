"""How a folder of images is laid out: which of its directories are splits, and which are classes."""

import os
import warnings
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from fedqv.core.errors import DataError
from fedqv.data.readers import splits
from fedqv.data.readers.splits import ROLES, Role

Listing = list[tuple[Path, str]]
"""Each image's file and label."""

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
# Anything else must open as an image, so that a format which cannot be read is never dropped unseen.
_STRAY_NAMES = {"__macosx", "__pycache__", "@eadir", "fedqv-cache", "icon\r", "license", "licence", "readme"}
_STRAY_ENDINGS = {".csv", ".db", ".html", ".identifier", ".ini", ".json", ".log", ".md", ".txt", ".xml", ".xmp"}
_LAY_OUT = "lay the images out as train/CLASS/IMAGE.png and test/CLASS/IMAGE.png"


class Layout(NamedTuple):
    """A folder's images by split, and its directories that belong to none."""

    listings: dict[Role, Listing]
    left_out: list[str]


def find(folder: Path) -> Layout:
    """The training images, and those for testing and for validation if the folder has directories for them."""
    folder = _unwrapped(folder)
    names = _subfolders(folder)
    if not (found := _split_folders(folder)):
        _warn_of_two_levels(folder)
        return Layout({"training": _list(folder)}, [])
    train = _unwrapped(found.pop("training"))
    listings, used = [_list(train)], [train]
    for other in found.values():
        if _is_labelled(home := _unwrapped(other, _subfolders(train)), train):
            listings.append(_list(home))
            used.append(home)
    left_out = [f"{name}/" for name in names if not any(home.is_relative_to(folder / name) for home in used)]
    # Without labelled test images, those for validation are the test set.
    return Layout(dict(zip(ROLES, listings, strict=False)), left_out)


def find_as_before(folder: Path) -> Layout:
    """As the first two releases did: only by the plain names, and with no validation set."""
    children = {name.lower(): folder / name for name in _subfolders(folder)}
    train = next((children[name] for name in ROLES["training"] if name in children), None)
    if train is None or not _subfolders(train):
        return Layout({"training": _list(folder)}, [])
    others = (children[name] for name in (*ROLES["test"], "val", "valid", "validation") if name in children)
    test = next((other for other in others if _is_labelled(other, train)), None)
    return Layout({role: _list(home) for role, home in zip(ROLES, (train, test), strict=False) if home}, [])


def _split_folders(folder: Path) -> dict[Role, Path]:
    """Empty if its directories are classes, as freight_train/ and test_tube/ are, or a lone train/ of images."""
    families: dict[tuple[str, ...], dict[Role, list[Path]]] = {}
    for name in _subfolders(folder):
        if parsed := splits.parse(name):
            families.setdefault(parsed.rest, {}).setdefault(parsed.role, []).append(folder / name)
    for _, family in sorted(families.items()):
        chosen = {role: _plainest(family[role], role) for role in ROLES if role in family}
        trains = [path for path in chosen.get("training", ()) if _subfolders(path)]
        if len(trains) > 1 and len(family) > 1:
            raise DataError(f"{trains[0]} and {trains[1].name} are both named as the training set; merge them")
        if trains and (len(family) > 1 or trains[0].name.lower() in ROLES["training"]):
            chosen["training"] = trains
            return {role: paths[0] for role, paths in chosen.items() if len(paths) == 1}
        if len(family) > 1:
            names = " and ".join(paths[0].name for paths in chosen.values())
            raise DataError(
                f"{folder}: {names} are named as splits, but no training folder holds class folders; {_LAY_OUT}, "
                "or rename them if they are classes"
            )
    return {}


def _plainest(folders: list[Path], role: Role) -> list[Path]:
    """train/ comes before training/, and either before train_2/."""
    return [folder for word in ROLES[role] for folder in folders if folder.name.lower() == word][:1] or folders


def _unwrapped(folder: Path, classes: Container[str] = ()) -> Path:
    """Archives wrap the class folders in others, as in Final_Training/Images/ or pets/pets/."""
    entries = [entry for entry in _entries(folder) if entry.is_dir() or _is_image(entry)]
    wraps = len(entries) == 1 and entries[0].is_dir() and entries[0].name not in classes and _subfolders(entries[0])
    return _unwrapped(entries[0], classes) if wraps else folder


def _is_labelled(folder: Path, train: Path) -> bool:
    if len(found := _subfolders(folder)) > 1 or set(found) & set(_subfolders(train)):
        return True
    warnings.warn(f"{folder} has no class folders, so its images have no labels and are not used", stacklevel=1)
    return False


def _warn_of_two_levels(folder: Path) -> None:
    """site_a/cat/ beside site_b/cat/ cannot be told from cat/front/ beside dog/front/."""
    inner = {name: _subfolders(folder / name) for name in _subfolders(folder)}
    for name, held in inner.items():
        if len(inner) > 1 and len(held) > 1 and (splits.parse(name) or all(each == held for each in inner.values())):
            warnings.warn(
                f"{folder / name} is read as one class, which pools its folders, such as {held[0]} and {held[1]}; "
                f"if that is wrong, {_LAY_OUT}",
                stacklevel=1,
            )
            return


def _subfolders(folder: Path) -> list[str]:
    return [child.name for child in _entries(folder) if child.is_dir()]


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
    if loose := [entry for entry in entries if _is_image(entry)]:
        raise DataError(f"{loose[0]} is in no class folder; move it into one, or out of {folder}")
    return listing


def _is_image(path: Path) -> bool:
    return Image.registered_extensions().get(path.suffix.lower()) in FORMATS and path.is_file()
