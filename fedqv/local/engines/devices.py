"""Finding a GPU that works, and making its arithmetic repeatable."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from fedqv.core.errors import require


def resolve_accelerator(wanted: str, remote_gpu: bool = False) -> str:
    """`cuda` or `cpu`. CUDA is not touched when the CPU is asked for."""
    if wanted == "cpu" or remote_gpu:
        return "cpu" if wanted == "cpu" else "cuda"
    if not torch.cuda.is_available():
        require(wanted == "auto", f"accelerator: {wanted}, but torch finds no GPU; use auto")
        return "cpu"
    try:
        torch.cuda.init()  # A GPU can be listed although its driver is too old for this torch.
    except (RuntimeError, AssertionError) as error:
        fault = f"CUDA does not start ({' '.join(str(error).split())})"
        require(wanted == "auto", f"accelerator: {wanted}, but {fault}; use cpu")
        warnings.warn(f"{fault}, so the CPU is used", stacklevel=2)
        return "cpu"
    return "cuda"


def placement(accelerator: str) -> dict[str, Any]:
    """The arguments that put a Trainer on the CPU, or on this process's GPU."""
    return {"accelerator": accelerator, "devices": 1 if accelerator == "cpu" else [torch.cuda.current_device()]}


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
    torch.set_deterministic_debug_mode(max(mode, int(repeatable)))
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark, cudnn.allow_tf32, matmul.allow_tf32 = before
        torch.set_deterministic_debug_mode(mode)
