"""The user's source files behind a module."""

import ast
import sys
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from fedqv._internal.plugins.libraries import is_library_file


def is_users(module: ModuleType | None) -> bool:
    file = getattr(module, "__file__", None)
    return not is_library_file(file) if isinstance(file, str) else getattr(module, "__name__", "") == "__main__"


def is_defined_by_user(code: Any) -> bool:
    """Of a class or a function. On a Ray worker the user's have come without their modules."""
    module = sys.modules.get(code.__module__)
    return module is None or is_users(module)


def user_modules(module: ModuleType | None) -> dict[str, Path]:
    """The files of a user's module and of all the user's modules that it imports, by module name."""
    found: dict[str, Path] = {}
    waiting = [(module.__name__, Path(_file(module)))] if module and is_users(module) and _file(module) else []
    while waiting:
        name, file = waiting.pop()
        if name in found or not file.is_file() or is_library_file(str(file)):
            continue
        found[name] = file
        package = name if file.name == "__init__.py" else name.rpartition(".")[0]
        root = file.parents[min(len(package.split(".")) if package else 0, len(file.parents) - 1)]
        # By name, not by value: `from constants import SCALE` leaves no trace of its module among the globals.
        for imported in imported_names(file, package):
            loaded = sys.modules.get(imported)
            if loaded is None:  # Perhaps imported inside a function that has not run yet.
                stem = root.joinpath(*imported.split("."))
                waiting += [(imported, stem.parent / f"{stem.name}.py"), (imported, stem / "__init__.py")]
            elif is_users(loaded) and _file(loaded):
                waiting.append((imported, Path(_file(loaded))))
    return found


def _file(module: ModuleType) -> str:
    return getattr(module, "__file__", None) or ""


def imported_names(file: Path, package: str) -> set[str]:
    """Every module that a source file may import, at its top or inside a function."""
    return set(_imported_names(file.read_bytes(), package))


@lru_cache(4096)
def _imported_names(source: bytes, package: str) -> set[str]:
    names = set()
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parent = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(filter(None, [parent, node.module]))
            names |= {module, *(f"{module}.{alias.name}" for alias in node.names)}
    return names
