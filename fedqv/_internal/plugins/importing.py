"""Importing users' classes, always from their files as they are now."""

import importlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from fedqv import _IMPORTED_AT
from fedqv._internal.plugins.blame import blame, is_library_file
from fedqv._internal.plugins.sources import user_modules
from fedqv.core.errors import ConfigError, suggest

# The source that each user module was run from, by module name.
_loaded: dict[str, tuple[Path, bytes]] = {}


class _SourceLoader(SourceFileLoader):
    """Skips the bytecode cache, which misses an edit that keeps a file's size and second."""

    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path)
        _loaded[fullname] = (Path(self.path), source)
        return compile(source, self.path, "exec", dont_inherit=True)


class _UserFinder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        spec = PathFinder.find_spec(name, path)
        if spec is None or not spec.origin or not spec.origin.endswith(".py") or is_library_file(spec.origin):
            return None
        spec.loader = _SourceLoader(name, spec.origin)
        return spec


def import_class(key: str, class_path: str, or_function: bool = False) -> Any:
    """The class at `module.Class`. The module may be a file in the current folder."""
    module_name, _, name = class_path.replace(".py:", ".").replace(":", ".").replace("/", ".").rpartition(".")
    module = import_user_module(key, module_name.strip("."))
    found = getattr(module, name, None)
    if not (inspect.isclass(found) or (or_function and inspect.isfunction(found))):
        classes = [known for known, member in vars(module).items() if inspect.isclass(member)]
        raise ConfigError(f"{key}: {module_name} has no class '{name}'; {suggest(name, classes)}")
    return found


def import_user_module(key: str, name: str) -> ModuleType:
    """The module as its file, and the files that it imports, are now."""
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    _forget_edited_modules()
    if name in sys.modules and not isinstance(getattr(sys.modules[name], "__loader__", None), _SourceLoader):
        _forget_if_outdated(name)
    if name in sys.modules:
        return sys.modules[name]
    importlib.invalidate_caches()
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _UserFinder)
    try:
        with blame(f"{key}: importing {name}"):
            try:
                return importlib.import_module(name)
            except ModuleNotFoundError as error:
                if not f"{name}.".startswith(f"{error.name}."):
                    raise
                file = name.replace(".", "/") + ".py"
                raise ConfigError(f"{key}: no module '{name}'; run from the folder that holds {file}") from None
    finally:
        sys.meta_path.remove(_UserFinder)


def _forget_edited_modules() -> None:
    if any(not file.exists() or file.read_bytes() != source for file, source in _loaded.values()):
        # All of them: an unchanged module may hold on to what it imported from an edited one.
        for name in _loaded:
            sys.modules.pop(name, None)
        _loaded.clear()


def _forget_if_outdated(name: str) -> None:
    """For a module that the user's program imported itself, only the files' times can show an edit."""
    files = {used: file for used, file in user_modules(sys.modules[name]).items() if used != "__main__"}
    if any(file.stat().st_mtime > _IMPORTED_AT for file in files.values()):
        for used in files:
            sys.modules.pop(used, None)


@contextmanager
def forbidding_code_in(folder: Path, mend: str) -> Iterator[None]:
    """Refuse every import that would run a file from inside the folder."""

    class Guard:
        @staticmethod
        def find_spec(name: str, path: Any = None, target: Any = None) -> None:
            spec = PathFinder.find_spec(name, path)
            if spec and spec.origin and is_inside(Path(spec.origin).absolute()):
                raise ConfigError(f"{spec.origin} is code from inside the run's folder; {mend}")

    def is_inside(file: Path) -> bool:
        return any(parent.exists() and parent.samefile(folder) for parent in file.parents)

    sys.meta_path.insert(sys.meta_path.index(PathFinder), Guard)
    try:
        yield
    finally:
        sys.meta_path.remove(Guard)
