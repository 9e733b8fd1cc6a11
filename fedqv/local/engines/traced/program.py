"""A trace with its memory, ready to run on batches of one size."""

import torch
from torch import Tensor

from fedqv.local.engines.replay.tracing import Trace, Value
from fedqv.local.engines.traced.kernels.pointwise import cross_entropy
from fedqv.local.engines.traced.memory import Lifetime, Memory, as_array
from fedqv.local.engines.traced.steps.base import Actions, Step
from fedqv.local.engines.traced.weights import Weights


class Program:
    """Without `weights` it only predicts."""

    def __init__(self, trace: Trace, steps: list[Step], weights: Weights | None = None) -> None:
        lifetimes = _lifetimes(trace, steps)
        memory = Memory(lifetimes, {value for step in steps for value in step.maps}, training=weights is not None)
        self._steps = steps
        self._x, self._logits = memory.values[trace.x].tensor, memory.values[trace.logits].tensor
        self._forward = [action for step in steps for action in step.forward(memory, weights)]
        if weights is not None:
            self._loss_arrays = as_array(self._logits), as_array(memory.gradients[trace.logits].tensor)
            self._backward = [weights.begin_step, *_backward(steps, lifetimes, memory, weights), weights.descend]

    def train(self, x: Tensor, labels: Tensor) -> float:
        """One step of SGD on the cross-entropy, whose value it returns."""
        self._x.copy_(x)
        for action in self._forward:
            action()
        logits, gradient = self._loss_arrays
        if not 0 <= labels.numpy().min() <= labels.numpy().max() < logits.shape[1]:
            raise IndexError(f"the labels {labels.tolist()} are not all below the model's {logits.shape[1]} classes")
        loss = cross_entropy(logits, labels.numpy(), gradient)
        for action in self._backward:
            action()
        return loss

    def refresh(self) -> None:
        """Before predicting: take the model's weights again."""
        for step in self._steps:
            step.refresh()

    @torch.no_grad()
    def predict(self, x: Tensor) -> Tensor:
        self._x.copy_(x)
        for action in self._forward:
            action()
        return self._logits.clone(memory_format=torch.contiguous_format)


def _lifetimes(trace: Trace, steps: list[Step]) -> dict[Value, Lifetime]:
    lifetimes = {trace.x: (-1, -1)}
    for number, step in enumerate(steps):
        lifetimes |= {value: (lifetimes[value][0], number) for value in step.reads}
        lifetimes |= dict.fromkeys(step.writes, (number, number))
    return lifetimes | {trace.logits: (lifetimes[trace.logits][0], len(steps))}


def _backward(steps: list[Step], lifetimes: dict[Value, Lifetime], memory: Memory, weights: Weights) -> Actions:
    actions: Actions = []
    for number, step in reversed(list(enumerate(steps))):
        actions += [buffer.clear for value, buffer in memory.gradients.items() if lifetimes[value][1] == number]
        if any(value.needs_gradient for value in step.writes):
            actions += step.backward(memory, weights)
    return actions
