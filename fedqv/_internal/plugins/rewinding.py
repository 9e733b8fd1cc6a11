"""Every run starts from the module-level values that its name covers, whatever earlier runs of the process did to them.

So a cache, a counter or a random generator at module level neither renames the next run nor changes its numbers.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from torch import Tensor

from fedqv._internal.plugins.contents import CONSTANTS, Contents
from fedqv._internal.plugins.surroundings import UNSET, Surroundings, Variable, is_code


class _Change(NamedTuple):
    variable: Variable
    before: Any
    """A copy of the value that the first run found."""
    left: Any
    left_digest: str


class _Watch(NamedTuple):
    plugins: dict[int, Any]
    variables: dict[tuple[int, str], _Change]
    """Each as it was when the watch began."""


_changes: dict[tuple[int, str], _Change] = {}
_watches: list[_Watch] = []


@contextmanager
def rewound() -> Iterator[None]:
    """Meanwhile, the variables that runs have changed, and the user has not, are as they were before."""
    changes = [each for each in _changes.values() if _is_as_left(each)]
    _changes.clear()
    for change, value in zip(changes, Contents([each.before for each in changes]).copy(), strict=True):
        change.variable.set(value)
    try:
        yield
    finally:
        for change in changes:
            change.variable.set(_handed_back(change))
            _note(change.variable, change.before)


@contextmanager
def undoable(plugins: Iterable[Any]) -> Iterator[None]:
    """`rewound`, and whatever these plug-ins change meanwhile is noted for the next time."""
    with rewound(), noting_changes():
        for plugin in plugins:
            watch(plugin)
        yield


@contextmanager
def noting_changes() -> Iterator[None]:
    """Note for `rewound` what changes meanwhile, among the variables of the plug-ins that are given to `watch`."""
    _watches.append(current := _Watch({}, {}))
    try:
        yield
    finally:
        _watches.pop()
        for found in current.variables.values():
            if Contents(found.variable.get()).digest != found.left_digest:
                _note(found.variable, found.before)


def watch(plugin: Any) -> None:
    """Call it before a class's or an object's code first runs. It does nothing outside `noting_changes`."""
    if not _watches or id(plugin) in _watches[-1].plugins:
        return
    plugins, variables = _watches[-1]
    plugins[id(plugin)] = plugin
    variables |= {place: each for place, each in _changes.items() if place not in variables and _is_as_left(each)}
    for variable in filter(_is_in_the_name, Surroundings(plugin).variables):
        if not any(each.place in variables for each in variable.route):
            with suppress(Exception):  # What cannot be copied is named as it is each time.
                contents = Contents(variable.get())
                variables[variable.place] = _Change(variable, contents.copy(), variable.get(), contents.digest)


def _is_in_the_name(variable: Variable) -> bool:
    """A constant counts even where it is only written, as a counter of calls is."""
    value = variable.get()
    is_constant = value is UNSET or isinstance(value, (*CONSTANTS, tuple, Tensor))
    return not is_code(value) and (variable.is_read or is_constant)


def _note(variable: Variable, before: Any) -> None:
    _changes[variable.place] = _Change(variable, before, variable.get(), Contents(variable.get()).digest)


def _is_as_left(change: _Change) -> bool:
    return change.variable.get() is change.left and Contents(change.left).digest == change.left_digest


def _handed_back(change: _Change) -> Any:
    """The user's own container, with what was added to its stand-in: it may be a log of all the runs."""
    own, new = change.left, change.variable.get()
    if Contents(new).digest == Contents(change.before).digest:
        return own
    if isinstance(own, dict | set) and type(new) is type(own):
        own.update(new)
    elif isinstance(own, list | deque) and type(new) is type(own) is type(change.before):
        own.extend(list(new)[len(change.before) :])
    else:
        return new
    return own
