"""Objects as tensors and text, so that a checkpoint can hold them and still load with `weights_only=True`."""

import io
import pickle
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fedqv._internal.plugins.sources import is_users

# Unpacking calls nothing but these, the classes of the packages below, and the user's own classes.
_MAKERS = {
    "builtins": "bool int float complex str bytearray list tuple dict set frozenset range slice",
    "collections": "Counter OrderedDict defaultdict deque",
    "argparse": "Namespace",
    "types": "SimpleNamespace",
    "pathlib": "PosixPath WindowsPath",
    "random": "Random",
    "numpy": "dtype ndarray",
    "numpy._core.multiarray": "_reconstruct scalar",
    "numpy.random._pickle": "__bit_generator_ctor __generator_ctor __randomstate_ctor",
    "numpy.random.bit_generator": "__pyx_unpickle_SeedSequence",
    "torch": "Size device",
    "torch._C": "Generator",
    __name__: "_trainable",
}
_PACKAGES = (
    *("numpy.random.", "sklearn.", "torch.nn.", "torch.optim.", "torchvision.models."),
    *("fedqv.aggregators.", "fedqv.attacks.", "fedqv.core.", "fedqv.models.", "fedqv.voting."),
)


def pack(thing: Any, anchors: Mapping[str, Any]) -> dict[str, Any]:
    """The anchors are stored by name: whoever unpacks has its own of each."""
    pickler = _Pickler(content := io.BytesIO(), anchors)
    pickler.dump(thing)
    return {"pickle": torch.from_numpy(np.frombuffer(content.getbuffer(), np.uint8)), "tensors": pickler.tensors}


def unpack(packed: Mapping[str, Any], anchors: Mapping[str, Any]) -> Any:
    """It imports nothing. Raises UnpicklingError for a class or a function that is not known to be harmless."""
    return _Unpickler(packed, anchors).load()


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, anchors: Mapping[str, Any]) -> None:
        super().__init__(file, protocol=4)
        self.names: dict[int, Any] = {id(anchor): name for name, anchor in anchors.items()}
        self.tensors: list[Tensor] = []

    def persistent_id(self, thing: Any) -> Any:
        if type(thing) is Tensor and not thing.requires_grad and id(thing) not in self.names:
            self.names[id(thing)] = len(self.tensors), str(thing.device)
            self.tensors.append(thing)
        return self.names.get(id(thing))

    def reducer_override(self, thing: Any) -> Any:
        if type(thing) not in (Tensor, nn.Parameter):
            return NotImplemented
        gradient = thing.grad if thing.is_leaf else None
        return _trainable, (thing.detach(), isinstance(thing, nn.Parameter), thing.requires_grad, gradient)


def _trainable(numbers: Tensor, is_parameter: bool, requires_grad: bool, gradient: Tensor | None) -> Tensor:
    tensor = nn.Parameter(numbers, requires_grad) if is_parameter else numbers.detach().requires_grad_()
    tensor.grad = gradient
    return tensor


class _Unpickler(pickle.Unpickler):
    def __init__(self, packed: Mapping[str, Any], anchors: Mapping[str, Any]) -> None:
        super().__init__(io.BytesIO(packed["pickle"].numpy().tobytes()))
        self.tensors, self.anchors = packed["tensors"], anchors

    def persistent_load(self, name: Any) -> Any:
        return self.anchors[name] if isinstance(name, str) else self.tensors[name[0]].to(name[1])

    def find_class(self, module: str, name: str) -> Any:
        found = vars(sys.modules[module]).get(name) if module in sys.modules else None
        is_known = f"{module}.".startswith(_PACKAGES) or is_users(sys.modules.get(module))
        is_class = isinstance(found, type) and found.__module__ == module
        if (is_known and is_class) or isinstance(found, torch.dtype) or name in _MAKERS.get(module, "").split():
            return found
        raise pickle.UnpicklingError(f"{module}.{name} cannot be loaded safely")
