"""Remembering how an object was made, so that an instance can be written down as a config."""

from typing import Any, Self


class RemembersArguments:
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        instance._arguments = (args, kwargs)
        return instance
