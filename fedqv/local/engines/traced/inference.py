"""Evaluation."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn

from fedqv.local.engines.replay.purity import is_patch
from fedqv.local.engines.replay.tracing import record
from fedqv.local.engines.shared import EVALUATION_BATCH
from fedqv.local.engines.traced.lowering import lower
from fedqv.local.engines.traced.program import Program
from fedqv.local.engines.traced.steps.winograd import Winograd
from fedqv.models.flat import FlatModel, load_flat
from fedqv.models.handling import batch_logits

# Small enough for the maps to stay in the cache, and large enough to be worth a pass over the weights.
SMALL_BATCH = 50
_BY_SAMPLE = {nn.Sequential, nn.Identity, nn.Linear, nn.Conv2d, nn.GroupNorm, nn.Dropout, nn.Dropout2d}
_BY_SAMPLE |= {nn.ReLU, nn.GELU, nn.Tanh, nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d}


class TracedPredictor:
    """Evaluates a module in the kernels, on the lightning engine's batches unless they are known to make no difference.

    Then the batches are smaller, and a sample that equals the first view's is not computed again.
    """

    def __init__(self, model: nn.Module) -> None:
        self.model = model.eval()
        self._program = lru_cache(4)(self._compile)
        self._fresh: set[Program] = set()
        self._treats_samples_alone = all(map(_treats_samples_alone, model.modules()))
        self._differing = lru_cache(4)(_differing_rows)

    def __call__(self, model: FlatModel, views: Sequence[Tensor]) -> list[Tensor]:
        load_flat(self.model, model)
        self._fresh.clear()
        plain, *others = views
        if not self._treats_samples_alone:
            return [torch.cat([self._logits(batch) for batch in view.split(EVALUATION_BATCH)]) for view in views]
        logits = [torch.cat([self._logits(batch) for batch in plain.split(SMALL_BATCH)])]
        for view in others:
            logits.append(logits[0].clone())
            for rows in filter(len, self._differing(view, plain).split(SMALL_BATCH)):
                logits[-1][rows] = self._logits(view.index_select(0, rows))
        return logits

    def _logits(self, batch: Tensor) -> Tensor:
        return batch_logits(self._run, batch)

    def _run(self, batch: Tensor) -> Tensor:
        program = self._program(batch.shape, batch.dtype)
        if program not in self._fresh:
            program.refresh()
            self._fresh.add(program)
        return program.predict(batch)

    def _compile(self, shape: torch.Size, dtype: torch.dtype) -> Program:
        trace = record(self.model, torch.zeros(shape, dtype=dtype))
        return Program(trace, [Winograd(step) if Winograd.suits(step) else step for step in lower(trace)])


def _treats_samples_alone(module: nn.Module) -> bool:
    """Whether its own part of the forward pass is known to give a sample the same output in any batch."""
    if "forward" in vars(module) or is_patch(forward := type(module).forward):
        return False
    if type(module) in (nn.BatchNorm1d, nn.BatchNorm2d):
        return module.running_mean is not None
    if type(module) is nn.Flatten:
        return module.start_dim == 1
    is_a_network = forward.__module__.startswith(("fedqv.models.", "torchvision.models.resnet"))
    return is_a_network or any(forward is layer.forward for layer in _BY_SAMPLE)


def _differing_rows(view: Tensor, plain: Tensor) -> Tensor:
    return (view != plain).reshape(len(view), -1).any(dim=1).nonzero()[:, 0]
