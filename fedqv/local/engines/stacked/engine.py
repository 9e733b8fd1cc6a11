"""The engine, and the LightningModule that it trains."""

import math
from collections.abc import Sequence

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from fedqv._internal.user_code.blame import one_line
from fedqv.core.randomness import seeded_torch, stream_key
from fedqv.local.engine import Job, Trained
from fedqv.local.engines.shared import LocalTrainer, Predictor, collect
from fedqv.local.engines.stacked.stack import Stack
from fedqv.local.engines.traced.support import obstacle_to_replay
from fedqv.local.settings import LocalSettings
from fedqv.models.flat import FlatModel, flatten
from fedqv.models.handling import duplicate, training_switch


class StackedParties(LightningModule):
    """A round's parties, from the one with the most samples down. One Lightning step is an epoch of all of them.

    Those that still have a whole batch are thus always the first few. Nobody waits in a padded step, and a short last
    batch is a step of its party alone, since BatchNorm must not see padding.
    """

    def __init__(self, stack: Stack, jobs: Sequence[Job], orders: Sequence[Tensor]) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.stack = stack
        self.samples = [[tensor.to(stack.device) for tensor in job.samples] for job in jobs]
        self.orders = [order.to(stack.device) for order in orders]

    def configure_optimizers(self) -> None:
        """The stack takes its own steps, inside its graphs."""

    def training_step(self, batch: int, batch_idx: int) -> None:
        orders, size = [order[self.current_epoch] for order in self.orders], self.stack.local.batch_size
        shuffled = [[tensor[order] for tensor in own] for own, order in zip(self.samples, orders, strict=True)]
        x, y = (pad_sequence(list(column), batch_first=True) for column in zip(*shuffled, strict=True))
        counts = [len(order) for order in orders]
        for end in range(size, counts[0] + 1, size):
            busy = sum(count >= end for count in counts)
            self.stack.step(0, x[:busy, end - size : end], y[:busy, end - size : end])
        for party, count in enumerate(counts):
            if rest := count % size:
                self.stack.step(party, x[None, party, count - rest : count], y[None, party, count - rest : count])


class StackedEngine:
    """Trains a round's parties together, on a GPU or on the CPU. `obstacle_to_stacking` says whether it can.

    Dropout masks are drawn for the whole stack, so with dropout a row depends on the round's other jobs.
    """

    def __init__(self, model: nn.Module, local: LocalSettings, accelerator: str = "cpu") -> None:
        self.local = local
        self.runner = LocalTrainer(local, accelerator)
        self.model = duplicate(model).to(self.runner.device)
        self.to_training = training_switch(self.model)
        self.predictor = Predictor(self.model, self.runner.device, local.repeatable)
        self.stacks: dict[int, Stack] = {}

    def train(self, start: FlatModel, jobs: Sequence[Job]) -> Trained:
        orders = [torch.from_numpy(job.epoch_orders(self.local)) for job in jobs]
        ranked = sorted(range(len(jobs)), key=lambda row: -orders[row].shape[1])
        if len(jobs) not in self.stacks:
            self.stacks[len(jobs)] = Stack(self.model, self.local, len(jobs))
        stack = self.stacks[len(jobs)]
        self.to_training()
        stack.load(start, [jobs[row].gradient_mask for row in ranked])
        parties = StackedParties(stack, [jobs[row] for row in ranked], [orders[row] for row in ranked])
        self.runner.fit(parties, range(1), stream_key(sum(job.key for job in jobs), "stack"))

        losses = stack.losses.cpu()
        steps = [self.local.epochs * math.ceil(order.shape[1] / self.local.batch_size) for order in orders]
        places = map(ranked.index, range(len(jobs)))
        rows = ((*stack.model_of(place), losses[place] / count) for place, count in zip(places, steps, strict=True))
        return collect(rows, len(jobs))

    def predict(self, model: FlatModel, views: Sequence[Tensor]) -> list[Tensor]:
        return self.predictor(model, views)


def obstacle_to_stacking(model: nn.Module, shape: tuple[int, ...], local: LocalSettings) -> str | None:
    """The reason why the engine cannot train this model, to follow "as". A graph is a replay too."""
    if obstacle := obstacle_to_replay(model, shape, local):
        return obstacle
    stack = Stack(duplicate(model), local, count=2)
    training_switch(stack.model)()
    stack.load(flatten(model), [None, None])
    try:
        with seeded_torch(0):
            stack.step(0, torch.zeros(2, 2, *shape), torch.zeros(2, 2, dtype=torch.int64))
    except RuntimeError as error:
        return f"torch.vmap cannot take the model ({one_line(error)})"
    return None
