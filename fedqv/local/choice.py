"""Which engine a run gets, and why."""

from typing import NamedTuple

import torch
from torch import nn

from fedqv.errors import require
from fedqv.local.engine import Engine
from fedqv.local.lightning_engine import LightningEngine
from fedqv.local.settings import LocalSettings
from fedqv.models import CNN

FUSED_SHAPE = (1, 28, 28)


class EngineChoice(NamedTuple):
    engine: str
    accelerator: str
    reason: str

    def build(self, model: nn.Module, local: LocalSettings, threads: int = 1) -> Engine:
        if self.engine == "lightning":
            return LightningEngine(model, local, self.accelerator)
        from fedqv.local.fused.engine import FusedEngine  # Numba is slow to import.

        assert isinstance(model, CNN)
        return FusedEngine(model, local, threads)


def choose_engine(
    engine: str, accelerator: str, stock_cnn: bool, shape: tuple[int, ...], local: LocalSettings, remote_gpu: bool
) -> EngineChoice:
    """Resolve `auto`. The fused engine is taken only where it computes what the LightningModule would."""
    obstacle = _obstacle_to_fusing(accelerator, stock_cnn, shape, local)
    require(engine != "fused" or obstacle is None, f"engine: fused cannot run this, as {obstacle}; use engine: auto")
    if engine != "lightning" and obstacle is None:
        return EngineChoice("fused", "cpu", "the built-in cnn on 28×28 grey images, in 32-bit precision")
    has_gpu = accelerator != "cpu" and (remote_gpu or torch.cuda.is_available())
    require(has_gpu or accelerator in ("auto", "cpu"), f"accelerator: {accelerator}, but torch finds no GPU; use auto")
    reason = "as the settings ask" if engine == "lightning" else str(obstacle)
    return EngineChoice("lightning", "cuda" if has_gpu else "cpu", reason)


def _obstacle_to_fusing(accelerator: str, stock_cnn: bool, shape: tuple[int, ...], local: LocalSettings) -> str | None:
    if not stock_cnn:
        return "the model is not the built-in cnn"
    if shape != FUSED_SHAPE:
        return f"the samples have shape {shape}, not {FUSED_SHAPE}"
    if local.precision != "32-true":
        return f"local.precision is {local.precision}, not 32-true"
    if accelerator not in ("auto", "cpu"):
        return f"the accelerator is {accelerator}, not the CPU"
    return None
