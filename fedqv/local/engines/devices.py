"""Finding a GPU that works, and making its arithmetic repeatable."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.accelerators import CUDAAccelerator

from fedqv.core.errors import require
from fedqv.local.engines.cards import visible_cards


def resolve_accelerator(wanted: str, remote_gpu: bool = False) -> str:
    """`cuda` or `cpu`. CUDA is not touched when the CPU is asked for."""
    if wanted == "cpu" or remote_gpu:
        return "cpu" if wanted == "cpu" else "cuda"
    if not torch.cuda.is_available():
        require(wanted == "auto", f"accelerator: {wanted}, but torch finds no GPU; use auto")
        return "cpu"
    cards = visible_cards()
    if any(card.fault is None for card in cards):
        return "cuda"
    fault = f"CUDA does not start ({cards[0].fault})"
    require(wanted == "auto", f"accelerator: {wanted}, but {fault}; use cpu")
    warnings.warn(f"{fault}, so the CPU is used", stacklevel=2)
    return "cpu"


class _KeepingMemory(CUDAAccelerator):
    """Lightning's own gives the cached memory back at both ends of every `fit`, and each party is a `fit`."""

    def setup(self, trainer: Trainer) -> None:
        pass

    def teardown(self) -> None:
        pass


def placement(accelerator: str) -> dict[str, Any]:
    """The arguments that put a Trainer on the CPU, or on this process's GPU."""
    if accelerator == "cpu":
        return {"accelerator": "cpu", "devices": 1}
    return {"accelerator": _KeepingMemory(), "devices": [torch.cuda.current_device()]}


@contextmanager
def arithmetic(device: torch.device, repeatable: bool) -> Iterator[None]:
    """On a GPU: deterministic algorithms in true float32, or else the fastest ones and TF32.

    An operation that has no deterministic form warns.
    """
    if device.type == "cpu":
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    cudnn, matmul, mode = torch.backends.cudnn, torch.backends.cuda.matmul, torch.get_deterministic_debug_mode()
    before = cudnn.deterministic, cudnn.benchmark, cudnn.allow_tf32, matmul.allow_tf32
    cudnn.deterministic = repeatable
    cudnn.benchmark = cudnn.allow_tf32 = matmul.allow_tf32 = not repeatable
    # Deterministic mode would launch a kernel to fill every new tensor with NaN.
    memory: Any = torch.utils.deterministic
    filling, memory.fill_uninitialized_memory = memory.fill_uninitialized_memory, False
    torch.set_deterministic_debug_mode(max(mode, int(repeatable)))
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark, cudnn.allow_tf32, matmul.allow_tf32 = before
        memory.fill_uninitialized_memory = filling
        torch.set_deterministic_debug_mode(mode)
