"""Taking module-level values to a worker that imports the user's modules afresh, and would miss the program's edits."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import cloudpickle

from fedqv._internal.plugins.contents import Contents
from fedqv._internal.plugins.rewinding import rewound
from fedqv._internal.plugins.surroundings import Surroundings, Variable

Owner = str | type
"""A module's name, or a class."""


class ModuleValues:
    """Pickling it takes the values that the plug-ins read, and unpickling it puts them into that process's modules."""

    def __init__(self, plugins: Sequence[Any] = ()) -> None:
        self.plugins = plugins

    def __reduce__(self) -> tuple[Any, ...]:
        values: dict[tuple[Owner, str], tuple[str, bytes]] = {}
        with rewound():
            read = [each for each in Surroundings(self.plugins).variables if each.is_read]
            for (owner, key), variable in dict(filter(None, map(_importable, read))).items():
                with suppress(Exception):  # One that holds a lock, say, stays as the worker's import makes it.
                    values[owner, key] = Contents(variable.get()).digest, cloudpickle.dumps(variable.get())
        return _arrive, (self.plugins, values)  # Unpickling the plug-ins imports their modules.


def _importable(variable: Variable) -> tuple[tuple[Owner, str], Variable] | None:
    """The module's or class's variable that it lies in. Those of `__main__` travel with their functions."""
    for each in variable.route:
        if isinstance(each.holder, type):
            return (each.holder, each.key), each
        name = dict.get(each.holder, "__name__") if isinstance(each.holder, dict) else None
        if (
            isinstance(name, str)
            and name != "__main__"
            and getattr(sys.modules.get(name), "__dict__", 0) is each.holder
        ):
            return (name, each.key), each
    return None


def _arrive(plugins: Sequence[Any], values: dict[tuple[Owner, str], tuple[str, bytes]]) -> ModuleValues:
    for (owner, key), (digest, pickled) in values.items():
        holder = sys.modules.get(owner) if isinstance(owner, str) else owner
        if holder is not None and Contents(getattr(holder, key, None)).digest != digest:
            setattr(holder, key, cloudpickle.loads(pickled))
    return ModuleValues(plugins)
