"""Evaluation."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn

from fedqv.local.engines.replay.tracing import record
from fedqv.local.engines.shared import EVALUATION_BATCH
from fedqv.local.engines.traced.lowering import lower
from fedqv.local.engines.traced.program import Program
from fedqv.local.engines.traced.steps.winograd import Winograd
from fedqv.models.flat import FlatModel, load_flat
from fedqv.models.handling import main_logits

# Small enough for the maps to stay in the cache, and large enough to be worth a pass over the weights.
SMALL_BATCH = 50


class TracedPredictor:
    """Evaluates a module in the kernels. A sample that equals the first view's is not computed again."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model.eval()
        self._program = lru_cache(4)(self._compile)
        self._fresh: set[Program] = set()
        self._differing = lru_cache(4)(_differing_rows)

    def __call__(self, model: FlatModel, views: Sequence[Tensor]) -> list[Tensor]:
        load_flat(self.model, model)
        self._fresh.clear()
        plain, *others = views
        if not self._treats_samples_alone(plain[:3]):
            return [torch.cat([self._logits(batch) for batch in view.split(EVALUATION_BATCH)]) for view in views]
        logits = [torch.cat([self._logits(batch) for batch in plain.split(SMALL_BATCH)])]
        for view in others:
            logits.append(logits[0].clone())
            for rows in filter(len, self._differing(view, plain).split(SMALL_BATCH)):
                logits[-1][rows] = self._logits(view.index_select(0, rows))
        return logits

    def _logits(self, batch: Tensor) -> Tensor:
        program = self._program(batch.shape, batch.dtype)
        if program not in self._fresh:
            program.refresh()
            self._fresh.add(program)
        return program.predict(batch)

    def _compile(self, shape: torch.Size, dtype: torch.dtype) -> Program:
        trace = record(self.model, torch.zeros(shape, dtype=dtype))
        return Program(trace, [Winograd(step) if Winograd.suits(step) else step for step in lower(trace)])

    @torch.no_grad()
    def _treats_samples_alone(self, x: Tensor) -> bool:
        """If not, as with BatchNorm that keeps no statistics, the batches must be the lightning engine's."""
        other = torch.cat([x[:1], x[1:] + 1])
        with torch.random.fork_rng(devices=[]):
            first, again = (main_logits(self.model(batch))[0] for batch in (x.clone(), other))
        return torch.allclose(first, again, rtol=0, atol=0, equal_nan=True)


def _differing_rows(view: Tensor, plain: Tensor) -> Tensor:
    return (view != plain).reshape(len(view), -1).any(dim=1).nonzero()[:, 0]
