"""Taking users' code to machines that do not have their files.

Ray's `runtime_env` takes local files only when a job starts, and fedqv also runs inside its caller's job.
"""

import io
import marshal
import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from fedqv._internal.plugins.blame import one_line
from fedqv._internal.plugins.libraries import is_library_file
from fedqv._internal.plugins.sources import imported_names
from fedqv.core.errors import PluginError
from fedqv.experiments.plan.plan import Plan


class UserCode:
    """The user's modules that some plans need, read once, so that an edit in mid-grid changes no run."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        pickler = _Pickler()
        try:
            pickler.dumps(plans)
        except Exception as error:
            raise PluginError(
                f"a plug-in cannot be sent to Ray ({one_line(error)}); open files and locks when the run starts"
            ) from error
        files = _user_files(pickler.modules)
        self.modules = [sys.modules[name] for name in files if name in sys.modules]
        self.sources = {_import_path(name, file): file.read_bytes() for name, file in files.items()}

    def pack(self, plan: Plan) -> bytes:
        """The plan with its plug-ins as they are in memory. `sources` serves the imports inside their functions."""
        registered = cloudpickle.list_registry_pickle_by_value()
        added = [module for module in self.modules if module.__name__ not in registered]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            return _Pickler().dumps(plan)
        except (pickle.PicklingError, TypeError, RecursionError):
            pass  # A global lock, say, or modules that import each other: the worker imports them from `sources`.
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)
        return _Pickler().dumps(plan)


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Afterwards the modules are forgotten, as the worker's next run may bring other versions of them."""
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name, module in list(sys.modules.items()):
            if (file := _file_of(module)) and file.is_relative_to(folder):
                del sys.modules[name]


class _Pickler(cloudpickle.Pickler):
    """Notes the module of every class and function that it meets."""

    def __init__(self) -> None:
        self.buffer = io.BytesIO()
        super().__init__(self.buffer)
        self.modules: set[str] = set()

    def dumps(self, thing: Any) -> bytes:
        self.dump(thing)
        return self.buffer.getvalue()

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, CodeType):  # cloudpickle drops the file's name, which a plug-in's errors should give.
            return marshal.loads, (marshal.dumps(thing),)
        if isinstance(thing, ModuleType):
            self.modules.add(thing.__name__)
        elif isinstance(thing, type | FunctionType) and thing.__module__:
            self.modules.add(thing.__module__)
        return super().reducer_override(thing)


def _user_files(modules: set[str]) -> dict[str, Path]:
    """By name: those of the modules that are the user's, their packages, and all that they import in turn."""
    files: dict[str, Path] = {}
    waiting, seen = set(modules), set()
    while waiting:
        name = waiting.pop()
        seen.add(name)
        waiting.update(accumulate(name.split("."), "{}.{}".format))
        file = _locate(name)
        if file and file.suffix == ".py" and not is_library_file(str(file)) and file.is_file():
            waiting |= imported_names(file, name if file.stem == "__init__" else name.rpartition(".")[0])
            files[name] = file
        waiting -= seen
    files.pop("__main__", None)  # Its classes always travel by value.
    return files


def _locate(name: str) -> Path | None:
    """A module's file, found without importing anything."""
    if name in sys.modules:
        return _file_of(sys.modules[name])
    stem = name.replace(".", "/")
    places = (Path(root, file) for root in sys.path for file in (f"{stem}/__init__.py", f"{stem}.py"))
    return next((file for file in places if file.is_file()), None) if name and name[0] != "." else None


def _file_of(module: Any) -> Path | None:
    file = getattr(module, "__dict__", {}).get("__file__")  # Not getattr: that would wake lazy modules.
    return Path(file) if isinstance(file, str) else None


def _import_path(name: str, file: Path) -> str:
    return name.replace(".", "/") + ("/__init__.py" if file.stem == "__init__" else ".py")
