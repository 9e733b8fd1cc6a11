"""Between Flower's named arrays and the flat vectors that aggregators work on."""

import numpy as np
import torch
from flwr.app import Array, ArrayRecord
from torch import Tensor, nn

from fedqv.core.errors import ConfigError, FedQVError, require
from fedqv.models.flat import FlatModel, is_floating, join, write

State = dict[str, Tensor]


class Malformed(FedQVError):
    """What arrived is not what was asked for."""


class Layout:
    """Which entries of a model's state dict are trainable parameters, floating buffers and counters."""

    def __init__(self, model: nn.Module) -> None:
        state = model.state_dict(keep_vars=True)
        self._forms = {name: _form(name, value) for name, value in state.items()}
        # A tied tensor has several names, and counts once, under the first.
        first: dict[int, str] = {}
        self._source = {name: first.setdefault(id(value), name) for name, value in state.items()}
        own = {name: state[name] for name in first.values()}
        buffers = {name: value for name, value in own.items() if not isinstance(value, nn.Parameter)}
        self._parts = (
            [name for name, value in own.items() if name not in buffers and value.requires_grad],
            [name for name, value in buffers.items() if is_floating(value)],
            [name for name, value in buffers.items() if not is_floating(value)],
        )
        self.layers = tuple(state[name].numel() for name in self._parts[0])
        require(bool(self.layers), f"the model {type(model).__name__} has no trainable parameter; unfreeze some")

    def decode(self, arrays: ArrayRecord) -> State:
        """The arrays as tensors, if they have exactly the model's names, shapes and types."""
        if missing := sorted(self._forms.keys() - arrays.keys()):
            raise Malformed(f"the array {missing[0]!r} is missing")
        if extra := sorted(arrays.keys() - self._forms.keys()):
            raise Malformed(f"the model has no array {extra[0][:80]!r}")
        return {name: self._tensor(name, arrays[name]) for name in self._forms}

    def flatten(self, state: State) -> FlatModel:
        tensors = ([state[name].cpu() for name in names] for names in self._parts)
        return FlatModel(*map(join, tensors, (torch.float32, torch.float32, torch.int64)))

    def updated(self, state: State, flat: FlatModel) -> State:
        """The state with the vectors written into it. Frozen parameters stay as they are."""
        new = dict(state)
        for names, vector in zip(self._parts, flat, strict=True):
            new |= {name: state[name].clone() for name in names}
            write([new[name] for name in names], vector)
        return {name: new[source] for name, source in self._source.items()}

    def _tensor(self, name: str, array: Array) -> Tensor:
        # The shape and type that an Array declares are the sender's word; only the decoded bytes count.
        try:
            values = array.numpy()
            found = values.shape, values.dtype
        except Exception as error:  # Bad bytes show as anything from EOFError to MemoryError.
            raise Malformed(f"the array {name!r} cannot be decoded") from error
        shape, dtype = self._forms[name]
        if found != (shape, dtype):
            raise Malformed(f"the array {name!r} is {values.dtype.name} {values.shape}, not {dtype.name} {shape}")
        return torch.from_numpy(values)


def _form(name: str, value: object) -> tuple[tuple[int, ...], np.dtype]:
    kind = type(value).__name__
    if isinstance(value, Tensor):
        kind = str(value.dtype)
        try:
            if not (value.is_complex() and value.requires_grad):
                return tuple(value.shape), torch.empty(0, dtype=value.dtype).numpy().dtype
        except TypeError:  # NumPy has no bfloat16.
            pass
    raise ConfigError(f"the model's {name!r} is a {kind}, which cannot be sent and averaged; make it a float32 tensor")
