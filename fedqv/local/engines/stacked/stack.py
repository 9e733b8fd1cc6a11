"""Several copies of a model as tensors with one more dimension, and SGD's step on some of them."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call, vmap

from fedqv.local.engines.stacked.graphs import Graphs
from fedqv.local.penalty import Penalty
from fedqv.local.settings import LocalSettings
from fedqv.models.flat import FlatModel, flatten, load_flat, trainable
from fedqv.models.handling import main_logits

Named = dict[str, Tensor]


class Stack:
    """`count` parties' models, on the device of `model`, which lends them its forward pass and its frozen weights."""

    def __init__(self, model: nn.Module, local: LocalSettings, count: int) -> None:
        self.model, self.local, self.count = model, local, count
        self.device = trainable(model)[0].device
        learnt = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
        self.weights, self.velocities = self._stacked(learnt), self._stacked(learnt)
        self.buffers = self._stacked(dict(model.named_buffers()))
        self.penalty = Penalty.of(local)
        self.starts = {name: weight.detach().clone() for name, weight in learnt.items() if self.penalty}
        self.masks: Named = {}
        self.masked = False
        self.losses = torch.zeros(count, dtype=torch.float64, device=self.device)
        self.graphs = Graphs(self.device)
        self._batches: dict[torch.Size, tuple[Tensor, Tensor]] = {}

    @torch.no_grad()
    def load(self, start: FlatModel, masks: Sequence[Tensor | None]) -> None:
        """Give every party the model, no momentum, and its gradient mask."""
        load_flat(self.model, start)
        for stacked, own in self._pairs():
            stacked.copy_(own.expand_as(stacked))
        for name, weight in self.starts.items():
            weight.copy_(self.weights[name][0])
        for sums in self.losses, *self.velocities.values():
            sums.zero_()
        self.masked = any(mask is not None for mask in masks)
        if self.masked:
            self.masks = self.masks or {name: torch.empty_like(weight) for name, weight in self.weights.items()}
            sizes = [stacked[0].numel() for stacked in self.masks.values()]
            for party, mask in enumerate(masks):
                parts = (torch.ones_like(start.parameters) if mask is None else mask).to(self.device).split(sizes)
                for stacked, part in zip(self.masks.values(), parts, strict=True):
                    stacked[party] = part.view(stacked.shape[1:])

    def step(self, first: int, x: Tensor, y: Tensor) -> None:
        """One step for consecutive parties, from the batches (parties, samples, …). The others are left alone."""
        if x.shape not in self._batches:
            self._batches[x.shape] = x.new_empty(x.shape), y.new_empty(y.shape)
        fixed_x, fixed_y = self._batches[x.shape]
        step = partial(self._descend, slice(first, first + len(x)), fixed_x.copy_(x), fixed_y.copy_(y))
        self.graphs.run((first, x.shape, self.masked), step)

    @torch.no_grad()
    def model_of(self, party: int) -> FlatModel:
        for stacked, own in self._pairs():
            own.copy_(stacked[party])
        return flatten(self.model)

    def _descend(self, parties: slice, x: Tensor, y: Tensor) -> None:
        weights = {name: stacked[parties].detach().requires_grad_() for name, stacked in self.weights.items()}
        buffers = {name: stacked[parties] for name, stacked in self.buffers.items()}
        logits = vmap(self._logits, randomness="different")(weights | buffers, x)
        losses = F.cross_entropy(logits.flatten(0, 1), y.flatten(), reduction="none").view(y.shape).mean(dim=1)
        found = torch.autograd.grad(losses.sum(), list(weights.values()), allow_unused=True)
        gradients = {name: gradient for name, gradient in zip(weights, found, strict=True) if gradient is not None}
        for name, start in self.starts.items():
            gradients[name] = gradients.get(name, 0) + self.penalty.gradient(weights[name].detach(), start)
        if self.masked:
            gradients = {name: gradient * self.masks[name][parties] for name, gradient in gradients.items()}
        velocities = [self.velocities[name][parties] for name in gradients]
        with torch.no_grad():
            for velocity, gradient in zip(velocities, gradients.values(), strict=True):
                torch.add(gradient, velocity, alpha=self.local.momentum, out=velocity)
            torch._foreach_add_([weights[name] for name in gradients], velocities, alpha=-self.local.lr)
            self.losses[parties].add_(losses)

    def _logits(self, state: Named, x: Tensor) -> Tensor:
        return main_logits(functional_call(self.model, state, x))

    def _stacked(self, tensors: Mapping[str, Tensor]) -> Named:
        return {name: tensor.new_zeros(self.count, *tensor.shape) for name, tensor in tensors.items()}

    def _pairs(self) -> list[tuple[Tensor, Tensor]]:
        own = dict(self.model.named_parameters()) | dict(self.model.named_buffers())
        return [(stacked, own[name]) for name, stacked in (self.weights | self.buffers).items()]
