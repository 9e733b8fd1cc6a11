"""Which files are a library's, wherever it is installed, and which are the user's."""

import hashlib
import json
import os
import site
import sysconfig
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

_FOLDERS = [
    Path(folder).resolve()
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
] + [Path(__file__).resolve().parents[2]]

# People install their own projects as editable too. Up to this many files, a package is followed like any of theirs.
LARGE_PACKAGE = 200


@cache
def is_library_file(file: str) -> bool:
    """Whether a source file belongs to Python, to an installed package or to fedqv, rather than to the user."""
    path = Path(file).resolve()
    return file.startswith("<frozen") or _is_installed(path) or any(map(_editable_digest, path.parents))


@cache
def editable_version(package: str) -> str | None:
    """A digest of a top-level package's files, if it is an editable library. They are read, but not parsed."""
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):
        return None
    if spec is None or spec.origin is None or not spec.has_location:
        return None
    file = Path(spec.origin).resolve()
    return None if _is_installed(file) else _editable_digest(file.parent)  # A venv may lie in an editable project.


def _is_installed(file: Path) -> bool:
    if "site-packages" in file.parts or any(map(file.is_relative_to, _FOLDERS)):
        return True
    return any(each.name in _installed_in(each.parent) for each in (file, *file.parents))


@cache
def _installed_in(folder: Path) -> set[str]:
    """The packages and modules that an installer has put there, as `pip install --target` does."""
    records = [each.read_text("RECORD") or "" for each in distributions(path=[str(folder)])]
    return {line.partition(",")[0].partition("/")[0] for record in records for line in record.splitlines()}


@cache
def _editable_digest(folder: Path) -> str | None:
    """None unless it is a large package of an editable install, with no plug-in of fedqv's in it."""
    is_top_level = os.path.exists(folder / "__init__.py") and not os.path.exists(folder.parent / "__init__.py")  # noqa: PTH110
    files = sorted(folder.rglob("*.py")) if is_top_level else []
    if len(files) <= LARGE_PACKAGE or not any(map(folder.is_relative_to, _editable_projects())):
        return None
    digest = hashlib.sha256()
    for file in filter(Path.is_file, files):
        if b"fedqv" in (source := file.read_bytes()):
            return None
        digest.update(source)
    return digest.hexdigest()


@cache
def _editable_projects() -> list[Path]:
    origins = [json.loads(each.read_text("direct_url.json") or "{}") for each in distributions()]
    urls = [origin["url"] for origin in origins if origin.get("dir_info", {}).get("editable")]
    return [Path(url2pathname(urlsplit(url).path)).resolve() for url in urls]
