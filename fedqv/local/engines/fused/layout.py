"""The network's sizes, and where the kernels keep its parameters.

Buffers are fields of NumPy records, because Numba knows a field's shape at compile time: every stride is a constant.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedqv.local.engines.fused.vectors import LANES

SIDE = 28
TAPS = 5
CHANNELS1, POOLED1 = 10, 12
CHANNELS2, POOLED2 = 20, 4
HIDDEN = 50
PADDED_HIDDEN = 64

_CACHE_LINE = 64

Floats = NDArray[np.float32]


def record(**fields: tuple[DTypeLike, tuple[int, ...]]) -> np.dtype[np.void]:
    """A record of arrays, each on a cache line's boundary, from their (type, shape)."""
    offsets = [0]
    for field in fields.values():
        offsets.append(offsets[-1] + math.ceil(np.dtype(field).itemsize / _CACHE_LINE) * _CACHE_LINE)
    *starts, size = offsets
    return np.dtype({"names": list(fields), "formats": list(fields.values()), "offsets": starts, "itemsize": size})


def floats(*shape: int) -> tuple[DTypeLike, tuple[int, ...]]:
    return np.float32, shape


def aligned_zeros(dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no whole vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


BODY = record(
    conv1=floats(TAPS, TAPS, LANES),  # Lanes: output channels.
    bias1=floats(LANES),
    conv2=floats(CHANNELS2, TAPS, TAPS, LANES),  # Lanes: input channels.
    bias2=floats(CHANNELS2),
    dense=floats(HIDDEN, CHANNELS2, LANES),  # Lanes: a channel's 4×4 features.
    dense_bias=floats(HIDDEN),
)


class Parameters(NamedTuple):
    """One number for each parameter, with zeros as padding. `body` and `head` are views of `flat`."""

    flat: Floats
    body: NDArray[np.void]
    """(1,) of BODY: all but the last layer."""
    head: Floats
    """(classes, 4, LANES): the last layer; its bias is the weight of an extra hidden unit, which is always 1."""


class Layout:
    """Converts between PyTorch's flat parameter vector and `Parameters`."""

    def __init__(self, classes: int) -> None:
        self.classes = classes
        numbered = self.zeros()
        numbered.flat.view(np.int32)[:] = np.arange(len(numbered.flat))
        body, head = numbered.body[0], numbered.head.reshape(classes, PADDED_HIDDEN)
        in_torch_order = [
            body["conv1"].transpose(2, 0, 1)[:CHANNELS1],
            body["bias1"][:CHANNELS1],
            body["conv2"].transpose(0, 3, 1, 2)[:, :CHANNELS1],
            body["bias2"],
            body["dense"],
            body["dense_bias"],
            head[:, :HIDDEN],
            head[:, HIDDEN],
        ]
        self._places = np.concatenate([part.view(np.int32).ravel() for part in in_torch_order], dtype=np.intp)
        self.size = len(self._places)

    def zeros(self) -> Parameters:
        body_size = BODY.itemsize // np.dtype(np.float32).itemsize
        flat = aligned_zeros(np.float32, body_size + self.classes * PADDED_HIDDEN)
        return Parameters(flat, flat[:body_size].view(BODY), flat[body_size:].reshape(self.classes, -1, LANES))

    def pack(self, vector: Floats) -> Parameters:
        parameters = self.zeros()
        parameters.flat[self._places] = vector
        return parameters

    def unpack(self, parameters: Parameters) -> Floats:
        return parameters.flat[self._places]
