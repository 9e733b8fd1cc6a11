"""The reference engine: any module, under one reused Lightning Trainer."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

from fedqv.local.engine import Job, Trained
from fedqv.local.engines.shared import Batches, LocalTrainer, Predictor, collect, own_copy
from fedqv.local.party import Party
from fedqv.local.penalty import Penalty, mask_gradients
from fedqv.local.settings import LocalSettings
from fedqv.models.flat import FlatModel, flatten, frozen, load_flat, same_values, trainable
from fedqv.models.modes import training_switch


class LightningEngine:
    """Trains a round's parties one after another. A LightningModule brings its own step and optimiser.

    Attributes:
        model: The engine's copy. Its attributes, such as a counter, run on from party to party.
        moved: The frozen parameters that the last training changed. Rows hold them after `send_with_buffers`.
    """

    def __init__(self, model: nn.Module, local: LocalSettings, accelerator: str = "cpu") -> None:
        self._frozen = {name: weights.detach() for name, weights in frozen(model).items()}
        self.model = model = own_copy(model)
        self.moved: set[str] = set()
        self.module = model if isinstance(model, LightningModule) else Party(model, local)
        self.local, self.to_training = local, training_switch(model)
        self.steps = _Steps(Penalty.of(local))
        self.runner = LocalTrainer(local, accelerator, callbacks=[self.steps])
        self.trainer, self.device = self.runner.trainer, self.runner.device
        self.predictor = Predictor(self.module, self.device, local.repeatable)

    def train(self, start: FlatModel, jobs: Sequence[Job]) -> Trained:
        self.logged: list[dict[str, float]] = []
        self.moved = set()
        return collect((self._train_party(start, job) for job in jobs), len(jobs))

    def predict(self, model: FlatModel, views: Sequence[Tensor]) -> list[Tensor]:
        self._reset()
        logits = self.predictor(model, views)
        self.to_training()
        return logits

    def _reset(self) -> None:
        """Merging an adapter and taking it out again leaves rounding errors in frozen weights, or NaN."""
        self.to_training()
        for name, weights in self._own_frozen():
            weights.detach().copy_(self._frozen[name])

    def _own_frozen(self) -> list[tuple[str, Tensor]]:
        return [(name, weights) for name, weights in frozen(self.model).items() if name in self._frozen]

    def _train_party(self, start: FlatModel, job: Job) -> tuple[Tensor, ...]:
        self._reset()
        load_flat(self.module, start)
        self.steps.begin(self.module, job.gradient_mask, self.device)
        batches = Batches(job, self.local, self.trainer, whole_epochs=isinstance(self.module, Party))
        self.runner.fit(self.module, batches, job.key)
        self.to_training()
        self.moved |= {name for name, own in self._own_frozen() if not same_values(own.cpu(), self._frozen[name].cpu())}
        self.logged.append({name: float(value) for name, value in self.trainer.callback_metrics.items()})
        return (*flatten(self.module), torch.stack(self.steps.losses).double().mean().cpu())


class _Steps(Callback):
    """Adds the penalty, masks the gradients and collects the losses, for users' own LightningModules too."""

    def __init__(self, penalty: Penalty) -> None:
        self.penalty = penalty

    def begin(self, module: nn.Module, mask: Tensor | None, device: torch.device) -> None:
        self.losses: list[Tensor] = []
        self.mask = None if mask is None else mask.to(device)
        self.starts = [each.detach().to(device, copy=True) for each in trainable(module)] if self.penalty else []

    def on_before_optimizer_step(self, trainer: Trainer, pl_module: LightningModule, optimizer: Any) -> None:
        if self.penalty:
            self.penalty.add_to_gradients(trainable(pl_module), self.starts)
        if self.mask is not None:
            mask_gradients(trainable(pl_module), self.mask)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        self.losses.append(torch.tensor(torch.nan, device=pl_module.device) if loss is None else loss.detach())
