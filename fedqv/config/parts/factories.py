"""A function that makes a model, such as `torchvision.models.resnet18`, dressed as the class that a part needs."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from torch import nn

from fedqv.core.errors import PluginError


class Factory(nn.Module):
    """Calling a subclass calls its function, and gives what that returns."""

    function: Callable[..., Any]

    def __new__(cls, **arguments: Any) -> Any:
        model = cls.function(**arguments)
        if not isinstance(model, nn.Module):
            raise PluginError(f"model: {cls.__name__} must return a torch.nn.Module, not {type(model).__name__}")
        return model

    @classmethod
    def signature(cls) -> dict[str, tuple[Any, Any]]:
        """Each argument's annotation and default. `**kwargs` gets `num_classes`, as torchvision and timm expect."""
        found: dict[str, tuple[Any, Any]] = {}
        for name, each in inspect.signature(cls.function).parameters.items():
            if each.kind is each.VAR_KEYWORD:
                found |= {"num_classes": (Any, None), "**": (Any, None)}
            elif each.kind is not each.VAR_POSITIONAL:
                found[name] = (each.annotation if each.annotation in (int, float, bool, str) else Any, each.default)
        return found


@cache
def as_class(function: Callable[..., Any]) -> type[Factory]:
    """It has the function's own names, so that its path imports the function again."""
    names = {"__module__": function.__module__, "__qualname__": function.__qualname__}
    return type(function.__name__, (Factory,), {"function": staticmethod(function), **names})
