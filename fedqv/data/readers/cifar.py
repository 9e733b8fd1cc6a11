"""The two formats of a CIFAR-10 batch."""

import pickle

import numpy as np

from fedqv.data.dataset import Split

_SHAPE = (3, 32, 32)


def decode_binary(content: bytes) -> Split:
    """Records of a label byte and 3,072 pixel bytes, channel by channel."""
    records = np.frombuffer(content, dtype=np.uint8).reshape(-1, 1 + 3 * 32 * 32)
    return Split(records[:, 1:].reshape(-1, *_SHAPE), records[:, 0])


def decode_pickle(content: bytes) -> Split:
    """The Python version, which torchvision keeps. A pickle can run code: pass only content with a known checksum."""
    batch = pickle.loads(content, encoding="latin1")
    return Split(batch["data"].reshape(-1, *_SHAPE), np.array(batch["labels"]))
