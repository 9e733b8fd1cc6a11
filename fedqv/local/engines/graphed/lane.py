"""One copy of the model, with a CUDA stream and a random generator of its own."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedqv.local.engine import Job
from fedqv.local.engines.graphed.capture import capture
from fedqv.local.engines.graphed.convolutions import SmallConvolutions
from fedqv.local.engines.shared import own_copy
from fedqv.local.party import Party
from fedqv.local.penalty import Penalty, mask_gradients
from fedqv.local.settings import LocalSettings
from fedqv.models.flat import FlatModel, flatten, load_flat, trainable
from fedqv.models.handling import main_logits
from fedqv.models.modes import training_switch


class Lane:
    """Trains one party after another. It launches their kernels, and never waits for them."""

    def __init__(self, model: nn.Module, local: LocalSettings, like: Job, device: torch.device) -> None:
        self.local, self.device, self.penalty = local, device, Penalty.of(local)
        self.stream, self.generator = torch.cuda.Stream(device), torch.Generator(device)
        with self._active():
            self.model = own_copy(model).to(device)
            training_switch(self.model)()
            self.weights = trainable(self.model)
            self.optimizer = Party(self.model, local).configure_optimizers()
            self.starts = [weight.detach().clone() for weight in self.weights if self.penalty]
            self.mask: Tensor | None = None
            self.batch = [each.new_zeros(local.batch_size, *each.shape[1:], device=device) for each in like.samples]
            self.loss_sum = torch.zeros((), dtype=torch.float64, device=device)
        self.graphs: dict[bool, torch.cuda.CUDAGraph] = {}

    def prepare(self, masked: bool) -> None:
        """Capture the step of a whole batch, unless that is done. It spoils the lane's model."""
        if masked in self.graphs:
            return
        # In 16 bits cuDNN has the tensor cores, and is the faster.
        with self._active(), SmallConvolutions() if self.local.precision == "32-true" else nullcontext():
            if masked:
                self.mask = torch.ones(sum(weight.numel() for weight in self.weights), device=self.device)
            self.graphs[masked] = capture(lambda: self._step(self.batch, masked))

    def train(self, start: FlatModel, job: Job, row: list[Tensor]) -> Iterator[None]:
        """Launch one step at each `next`. In the end, the stream writes the model and its mean loss into `row`."""
        masked, orders = job.gradient_mask is not None, torch.from_numpy(job.epoch_orders(self.local))
        with self._active():
            self._load(start, job)
            samples = [self._moved(tensor) for tensor in job.samples]
            batches = [rows for order in self._moved(orders) for rows in order.split(self.local.batch_size)]
        for rows in batches:
            if len(rows) == self.local.batch_size:
                with torch.cuda.stream(self.stream):
                    for tensor, fixed in zip(samples, self.batch, strict=True):
                        torch.index_select(tensor, 0, rows, out=fixed)
                    self.graphs[masked].replay()
            else:  # Short batches come in too many sizes to be worth a graph each.
                with self._active():
                    self._step([tensor[rows] for tensor in samples], masked)
            yield
        with self._active():
            results = *flatten(self.model, self.device), self.loss_sum / len(batches)
            for target, result in zip(row, results, strict=True):
                target.copy_(result, non_blocking=True)

    @torch.no_grad()
    def _load(self, start: FlatModel, job: Job) -> None:
        load_flat(self.model, start)
        if self.starts:
            torch._foreach_copy_(self.starts, self.weights)
        if velocities := [state["momentum_buffer"] for state in self.optimizer.state.values()]:
            torch._foreach_zero_(velocities)
        if self.mask is not None and job.gradient_mask is not None:
            self.mask.copy_(self._moved(job.gradient_mask))
        self.loss_sum.zero_()
        self.generator.manual_seed(job.key)

    def _step(self, batch: list[Tensor], masked: bool) -> None:
        x, y = batch
        with torch.autocast("cuda", torch.bfloat16, self.local.precision == "bf16-mixed", cache_enabled=False):
            loss = F.cross_entropy(main_logits(self.model(x)), y)
        loss.backward()
        if self.penalty:
            self.penalty.add_to_gradients(self.weights, self.starts)
        if masked and self.mask is not None:
            mask_gradients(self.weights, self.mask)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.loss_sum.add_(loss.detach())

    def _moved(self, tensor: Tensor) -> Tensor:
        return tensor.pin_memory().to(self.device, non_blocking=True)

    @contextmanager
    def _active(self) -> Iterator[None]:
        shared = torch.cuda.default_generators[self.device.index]
        before = shared.graphsafe_get_state()
        shared.graphsafe_set_state(self.generator)
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            shared.graphsafe_set_state(before)
