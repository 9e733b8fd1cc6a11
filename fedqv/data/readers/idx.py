"""The IDX format of MNIST and Fashion-MNIST."""

import numpy as np


def decode(content: bytes) -> np.ndarray:
    r"""An IDX file of bytes: two zeros, the type, the number of dimensions, their big-endian sizes, the values.

    >>> decode(b"\0\0\x08\x01\0\0\0\x02\x07\x09").tolist()
    [7, 9]
    """
    shape = np.frombuffer(content, dtype=">u4", count=content[3], offset=4)
    return np.frombuffer(content, dtype=np.uint8, offset=4 + shape.nbytes).reshape(shape)
