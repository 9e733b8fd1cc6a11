"""The values that a plug-in takes from outside its arguments: from its modules, its classes and its closures."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any

from fedqv._internal.plugins.contents import Contents
from fedqv._internal.plugins.functions import is_generated
from fedqv._internal.plugins.libraries import is_library_file
from fedqv._internal.plugins.sources import is_defined_by_user, is_users
from fedqv._internal.plugins.usage import Step, Usage, usage_of

UNSET = Enum("Unset", "UNSET").UNSET  # type: ignore[attr-defined]
"""The value of a variable that does not exist yet."""


@dataclass(frozen=True, eq=False)
class Variable:
    """An entry of a dict, such as a module's globals, or an attribute of a class, a function or a closure's cell."""

    holder: Any
    key: str
    label: str
    user: Any
    """The function or the class that uses it."""
    within: "Variable | None" = None
    """For `args.factor`, `args`."""
    is_read: bool = True

    @property
    def place(self) -> tuple[int, str]:
        return id(self.holder), self.key

    @property
    def route(self) -> list["Variable"]:
        """Itself, and then those that it lies within."""
        return [self, *(self.within.route if self.within else [])]

    def get(self) -> Any:
        if isinstance(self.holder, dict):
            return dict.get(self.holder, self.key, UNSET)
        try:
            return getattr(self.holder, self.key)
        except (AttributeError, ValueError):  # The second is an empty cell's.
            return UNSET

    def set(self, value: Any) -> None:
        if isinstance(self.holder, dict) and value is UNSET:
            self.holder.pop(self.key, None)
        elif isinstance(self.holder, dict):
            self.holder[self.key] = value
        elif value is not UNSET:
            setattr(self.holder, self.key, value)


class Surroundings:
    """Follows the user's code from some objects or classes, to every variable that it uses.

    Args:
        thing: A plug-in, its class, or a list of them.
        labels: By id, the objects that are not to be looked into.
    """

    def __init__(self, thing: Any, labels: Mapping[int, str] | None = None) -> None:
        self._labels = labels
        self._followed: dict[int, Any] = {}
        self._usages: list[Usage] = []
        self.code: list[Any] = []
        """The classes and functions that it reaches, in an order that repeats. A library's are not followed."""
        self._follow(thing)
        found = [variable for code in self.code for variable in self._variables_of(code)]  # The list grows meanwhile.
        found += self._class_attributes()
        wholes = {id(each.get()) for each in found if each.is_read and not is_code(each.get())}
        self.variables = [
            each
            for each in found
            if not any(id(outer.get()) in wholes for outer in each.route[1:]) and not self._is_resource(each.get())
        ]
        """One may be listed several times. Files, locks and libraries are left out."""

    def _follow(self, thing: Any) -> None:
        if id(thing) in self._followed:
            return
        contents = Contents(thing, labels=self._labels)
        self._followed[id(thing)] = contents
        known = set(map(id, self.code))
        self.code += [e for e in contents.objects if isinstance(e, type | FunctionType) and id(e) not in known]

    def _is_resource(self, value: Any) -> bool:
        contents = self._followed.get(id(value))
        return isinstance(value, ModuleType) or (contents is not None and contents.is_opaque)

    def _variables_of(self, code: Any) -> Iterator[Variable]:
        if isinstance(code, type):
            self._follow(code.__bases__ if is_defined_by_user(code) else ())
            for name, member in vars(code).items() if is_defined_by_user(code) else ():
                if not _is_dunder(name) or is_code(member):
                    self._follow(member)
            return
        self._follow(getattr(code, "__wrapped__", None))
        if is_library_file(code.__code__.co_filename) or is_generated(code.__code__) or not is_defined_by_user(code):
            return
        self._usages.append(usage := usage_of(code.__code__))
        for key in ("__defaults__", "__kwdefaults__"):
            if defaults := getattr(code, key):
                self._follow(defaults)
                yield Variable(code, key, f"{code.__qualname__}.{key}", code)
        cells = dict(zip(code.__code__.co_freevars, code.__closure__ or (), strict=True))
        for name, reads in usage.reads.items():
            holder, key = (cells[name], "cell_contents") if name in cells else (code.__globals__, name)
            root = Variable(holder, key, name, code, is_read=bool(reads))
            if root.get() is UNSET and name not in usage.written:
                continue  # A builtin.
            for variable in [each for steps in reads for each in _narrowed(root, steps)] or [root]:
                if variable.is_read or is_code(variable.get()):
                    self._follow(variable.get())
                yield variable

    def _class_attributes(self) -> Iterator[Variable]:
        """One that the user's code never mentions counts as read, for fedqv may read it."""
        read = {name for usage in self._usages for name in usage.read_attributes}
        logs = {name for usage in self._usages for name in usage.written_attributes} - read
        for cls in self.code:
            if isinstance(cls, type) and is_defined_by_user(cls) and not issubclass(cls, Enum | tuple):
                for name, member in vars(cls).items():
                    if not _is_dunder(name) and not hasattr(type(member), "__get__"):
                        yield Variable(cls, name, f"{cls.__qualname__}.{name}", cls, is_read=name not in logs)


def is_code(value: Any) -> bool:
    """A class, or a function of any kind, but no object that is merely callable."""
    return isinstance(value, type | property) or inspect.isroutine(value)


def _narrowed(variable: Variable, steps: tuple[Step, ...]) -> list[Variable]:
    """The part of it that the steps lead to, so that `args.seed` does not rename the runs that read `args.factor`."""
    value = variable.get()
    if isinstance(value, ModuleType) and not is_users(value):
        return []
    holder = _holder(value, steps[0]) if steps else None
    if holder is not None:
        key = steps[0].key
        return _narrowed(Variable(holder, key, f"{variable.label}.{key}", variable.user, variable), steps[1:])
    if isinstance(value, ModuleType):
        names = [key for key, each in vars(value).items() if not _is_dunder(key) and not isinstance(each, ModuleType)]
        return [Variable(vars(value), key, f"{variable.label}.{key}", variable.user, variable) for key in names]
    return [variable]


def _holder(value: Any, step: Step) -> dict[str, Any] | None:
    """The dict in which the step is a plain look-up."""
    if not step.is_attribute:
        is_plain = isinstance(value, dict) and type(value).__getitem__ is dict.__getitem__
        return value if is_plain and step.key in value else None
    own = None if isinstance(value, dict) else getattr(value, "__dict__", None)
    is_computed = inspect.isdatadescriptor(getattr(type(value), step.key, None))
    return own if isinstance(own, dict) and step.key in own and not is_computed else None


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")
