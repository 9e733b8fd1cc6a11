"""The engine, and the LightningModule that it trains."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import torch
from lightning import LightningModule
from torch import Tensor, nn

from fedqv.local.engine import Job, Trained
from fedqv.local.engines.lightning import LightningEngine
from fedqv.local.engines.replay.tracing import Trace, Untraceable, record
from fedqv.local.engines.shared import Batches, LocalTrainer, collect, own_copy
from fedqv.local.engines.traced.inference import TracedPredictor, batch_sizes
from fedqv.local.engines.traced.lowering import lower, packed_weights
from fedqv.local.engines.traced.program import Program
from fedqv.local.engines.traced.steps.base import Step
from fedqv.local.engines.traced.weights import Weights
from fedqv.local.settings import LocalSettings
from fedqv.models.flat import FlatModel, flatten, load_flat, trainable
from fedqv.models.modes import training_switch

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
        assert self.weights is not None
        self.weights.load(self.mask)

    def training_step(self, epoch: tuple[Tensor, Tensor], batch_idx: int) -> None:
        for x, y in zip(*(tensor.split(self.local.batch_size) for tensor in epoch), strict=True):
            self.losses.append(self._program(x.shape, x.dtype).train(x, y))

    def on_train_end(self) -> None:
        assert self.weights is not None
        self.weights.store()

    def prepare(self, job: Job) -> None:
        """Compile for the job's sizes of batch. Raises Untraceable if the model cannot be replayed on one of them."""
        x, used = job.samples.x, job.epoch_orders(self.local).shape[1]
        if self.weights is None:  # From a size that no job decides, so that a row depends on its own job alone.
            _, steps, self._layout = self._lowered((2, *x.shape[1:]), x.dtype)
            self.weights = Weights(trainable(self.model), packed_weights(steps), self.local)
        for size in batch_sizes(used, self.local.batch_size):
            self._program(torch.Size((size, *x.shape[1:])), x.dtype)

    def _compile(self, shape: torch.Size, dtype: torch.dtype) -> Program:
        trace, steps, layout = self._lowered(shape, dtype)
        if layout != self._layout:
            raise Untraceable(f"the model uses other weights for {shape[0]} samples")
        return Program(trace, steps, self.weights)

    def _lowered(self, shape: Sequence[int], dtype: torch.dtype) -> tuple[Trace, list[Step], object]:
        trace = record(self.model, torch.zeros(*shape, dtype=dtype))
        steps = lower(trace)
        return trace, steps, (_used_parameters(trace), {id(each): taps for each, taps in packed_weights(steps).items()})


class TracedEngine:
    """Trains and evaluates an ordinary module on one CPU thread. `obstacle_to_tracing` says whether it can.

    The lightning engine takes a party whose size of batch cannot be replayed, and evaluations that may mix samples.
    """

    def __init__(self, model: nn.Module, local: LocalSettings) -> None:
        self.model = model
        self.module = TracedParty(own_copy(model), local)
        self.local, self.to_training = local, training_switch(self.module.model)
        self.runner = LocalTrainer(local)
        self.predictor = TracedPredictor(own_copy(model))

    def train(self, start: FlatModel, jobs: Sequence[Job]) -> Trained:
        return collect((self._train_party(start, job) for job in jobs), len(jobs))

    def predict(self, model: FlatModel, views: Sequence[Tensor]) -> list[Tensor]:
        try:
            return self.predictor(model, views)
        except Untraceable:
            return self._reference.predict(model, views)

    @cached_property
    def _reference(self) -> LightningEngine:
        return LightningEngine(self.model, self.local)

    def _train_party(self, start: FlatModel, job: Job) -> tuple[Tensor, ...]:
        load_flat(self.module, start)
        self.to_training()
        try:
            self.module.prepare(job)
        except Untraceable:
            return tuple(column[0] for column in self._reference.train(start, [job]))
        self.module.mask = job.gradient_mask
        self.runner.fit(self.module, Batches(job, self.local, self.runner.trainer, whole_epochs=True), job.key)
        return (*flatten(self.module), torch.tensor(self.module.losses, dtype=torch.float64).mean())


def _used_parameters(trace: Trace) -> set[int]:
    return {id(tensor) for call in trace.calls for tensor in call.state if tensor.requires_grad}
