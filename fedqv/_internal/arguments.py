"""Remembering how an object was made, so that an instance can be written down as a config."""

from functools import wraps
from typing import Any


class RemembersArguments:
    """An instance keeps its constructor's `(args, kwargs)` in `_arguments`, if its class has a constructor."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if (init := vars(cls).get("__init__")) is None:
            return

        @wraps(init)
        def remembering(self: Any, *args: Any, **kwargs: Any) -> None:
            init(self, *args, **kwargs)
            if type(self).__init__ is remembering:  # Not when a subclass calls it.
                vars(self)["_arguments"] = (args, kwargs)

        cls.__init__ = remembering  # type: ignore[method-assign]
