"""The engine, and the LightningModule that it trains."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from lightning import LightningModule
from torch import Tensor, nn

from fedqv.core.errors import require
from fedqv.local.engine import Job, Trained
from fedqv.local.engines.replay.tracing import Trace, record
from fedqv.local.engines.shared import Batches, LocalTrainer, collect, own_copy
from fedqv.local.engines.traced.inference import TracedPredictor
from fedqv.local.engines.traced.lowering import lower, packed_weights
from fedqv.local.engines.traced.program import Program
from fedqv.local.engines.traced.weights import Weights
from fedqv.local.settings import LocalSettings
from fedqv.models.flat import FlatModel, flatten, load_flat, trainable
from fedqv.models.handling import training_switch

# Each size of batch has its own program, with its own memory.
_PROGRAMS_KEPT = 10


class TracedParty(LightningModule):
    """A classifier whose SGD steps are replays of its recorded forward pass. One Lightning step is an epoch."""

    def __init__(self, model: nn.Module, local: LocalSettings) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.model, self.local = model, local
        self.weights: Weights | None = None
        self.mask: Tensor | None = None
        self.losses: list[float] = []
        self._program = lru_cache(_PROGRAMS_KEPT)(self._compile)

    def configure_optimizers(self) -> None:
        """The kernels take the step while the weights are in the cache."""

    def on_train_start(self) -> None:
        self.losses = []
        if self.weights is not None:
            self.weights.load(self.mask)

    def training_step(self, epoch: tuple[Tensor, Tensor], batch_idx: int) -> None:
        for x, y in zip(*(tensor.split(self.local.batch_size) for tensor in epoch), strict=True):
            self.losses.append(self._program(x.shape, x.dtype).train(x, y))

    def on_train_end(self) -> None:
        assert self.weights is not None
        self.weights.store()

    def _compile(self, shape: torch.Size, dtype: torch.dtype) -> Program:
        trace = record(self.model, torch.zeros(shape, dtype=dtype))
        steps = lower(trace)
        layout = _used_parameters(trace), {id(weight): taps for weight, taps in packed_weights(steps).items()}
        if self.weights is None:
            self.weights, self._layout = Weights(trainable(self.model), packed_weights(steps), self.local), layout
            self.weights.load(self.mask)
        require(layout == self._layout, f"the model takes another course for {shape[0]} samples; use engine: lightning")
        return Program(trace, steps, self.weights)


class TracedEngine:
    """Trains and evaluates an ordinary module on one CPU thread. `obstacle_to_replay` says whether it can."""

    def __init__(self, model: nn.Module, local: LocalSettings) -> None:
        self.module = TracedParty(own_copy(model), local)
        self.local, self.to_training = local, training_switch(self.module.model)
        self.runner = LocalTrainer(local)
        self.predictor = TracedPredictor(own_copy(model))

    def train(self, start: FlatModel, jobs: Sequence[Job]) -> Trained:
        return collect((self._train_party(start, job) for job in jobs), len(jobs))

    def predict(self, model: FlatModel, views: Sequence[Tensor]) -> list[Tensor]:
        return self.predictor(model, views)

    def _train_party(self, start: FlatModel, job: Job) -> tuple[Tensor, ...]:
        load_flat(self.module, start)
        self.to_training()
        self.module.mask = job.gradient_mask
        self.runner.fit(self.module, Batches(job, self.local, self.runner.trainer, whole_epochs=True), job.key)
        return (*flatten(self.module), torch.tensor(self.module.losses, dtype=torch.float64).mean())


def _used_parameters(trace: Trace) -> set[int]:
    return {id(tensor) for call in trace.calls for tensor in call.state if tensor.requires_grad}
