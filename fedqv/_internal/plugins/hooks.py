"""Catching a hook whose name is misspelt, and which would therefore never run."""

import inspect
from difflib import get_close_matches

from fedqv._internal.plugins.functions import names_in
from fedqv.core.errors import require


def refuse_misspelt_hooks(cls: type, base: type) -> None:
    """A method is at fault if it is nearly a hook that the class leaves alone, and nothing in the class uses it."""
    own = cls.__mro__[: cls.__mro__.index(base)]
    methods = {name: member for each in own for name, member in vars(each).items() if inspect.isfunction(member)}
    used = set().union(*(names_in(inspect.unwrap(method).__code__) for method in methods.values()))
    left_alone = [name for name, member in vars(base).items() if inspect.isfunction(member) and name not in methods]
    for name in (name for name in methods if name not in used and name[0] != "_" and not hasattr(base, name)):
        near = get_close_matches(name, left_alone, n=1, cutoff=0.88)
        require(not near, f"{cls.__name__}.{name} would never be called; did you mean '{''.join(near)}'?")
