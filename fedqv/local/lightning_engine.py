"""The reference engine: any module, under one reused Lightning Trainer."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

from fedqv.local.engine import Job, Trained
from fedqv.local.party import Party
from fedqv.local.settings import LocalSettings
from fedqv.models.flat import FlatModel, flatten, load_flat, trainable
from fedqv.randomness import seeded_torch
from fedqv.trainers import make_trainer, run_trainer

EVALUATION_BATCH = 250


class LightningEngine:
    """Trains a round's parties one after another. A LightningModule brings its own step and optimiser."""

    def __init__(self, model: nn.Module, local: LocalSettings, accelerator: str = "cpu") -> None:
        model = copy.deepcopy(model)
        if getattr(model, "channels_last", False):
            model.to(memory_format=torch.channels_last)
        self.module = model if isinstance(model, LightningModule) else Party(model, local)
        self.local = local
        self.steps = _Steps()
        self.trainer = make_trainer(
            accelerator=accelerator, precision=local.precision, max_epochs=local.epochs, callbacks=[self.steps]
        )
        self.device = self.trainer.strategy.root_device

    def train(self, start: FlatModel, jobs: Sequence[Job]) -> Trained:
        rows = [self._train_party(start, job) for job in jobs]
        return Trained(*(torch.stack(column) for column in zip(*rows, strict=True)))

    def _train_party(self, start: FlatModel, job: Job) -> tuple[Tensor, ...]:
        load_flat(self.module, start)
        self.module.train()
        self.steps.begin(self.module, job.gradient_mask, self.device)
        # Without this a reused Trainer believes that its epochs are over, and trains no step.
        self.trainer.fit_loop.epoch_progress.reset()
        batches = _Batches(job, self.local, self.trainer, whole_epochs=isinstance(self.module, Party))
        with seeded_torch(job.key, self.device):
            run_trainer(self.trainer, self.module, train_dataloaders=batches)
        return (*flatten(self.module), torch.stack(self.steps.losses).double().mean().cpu())

    @torch.no_grad()
    def predict(self, model: FlatModel, views: Sequence[Tensor]) -> list[Tensor]:
        load_flat(self.module, model)
        self.module.to(self.device).eval()
        return [
            torch.cat([self.module(batch.to(self.device)) for batch in view.split(EVALUATION_BATCH)]).float().cpu()
            for view in views
        ]


class _Batches:
    """A party's batches, sliced from tensors that stay on the device."""

    def __init__(self, job: Job, local: LocalSettings, trainer: Trainer, whole_epochs: bool) -> None:
        device = trainer.strategy.root_device
        self.x, self.y = (tensor.to(device) for tensor in job.samples)
        self.orders = torch.from_numpy(job.epoch_orders(local)).to(device)
        self.batch_size = self.orders.shape[1] if whole_epochs else local.batch_size
        self.trainer = trainer

    def __len__(self) -> int:
        return -(-self.orders.shape[1] // self.batch_size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        order = self.orders[self.trainer.current_epoch]
        yield from zip(self.x[order].split(self.batch_size), self.y[order].split(self.batch_size), strict=True)


class _Steps(Callback):
    """Masks the gradients and collects the losses, for users' own LightningModules too."""

    def begin(self, module: nn.Module, mask: Tensor | None, device: torch.device) -> None:
        self.losses: list[Tensor] = []
        self.masks = () if mask is None else mask.to(device).split([p.numel() for p in trainable(module)])

    def on_before_optimizer_step(self, trainer: Trainer, pl_module: LightningModule, optimizer: Any) -> None:
        if self.masks:
            for parameter, mask in zip(trainable(pl_module), self.masks, strict=True):
                if parameter.grad is not None:
                    parameter.grad.mul_(mask.view(parameter.shape))

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        self.losses.append(torch.tensor(torch.nan, device=pl_module.device) if loss is None else loss.detach())
