"""What every step offers to a program."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from fedqv.local.engines.replay.tracing import Value
from fedqv.local.engines.traced.memory import Memory

if TYPE_CHECKING:
    from fedqv.local.engines.traced.weights import Weights

Actions = list[Callable[[], object]]


class Step:
    """One or more recorded calls, which read some values and write others."""

    reads: list[Value]
    writes: list[Value]

    @property
    def maps(self) -> list[Value]:
        """The values that its kernels touch."""
        return [*self.reads, *self.writes]

    def forward(self, memory: Memory, weights: "Weights | None") -> Actions:
        """What computes `writes`. Without `weights` it is for evaluation, and no backward pass follows."""
        raise NotImplementedError

    def backward(self, memory: Memory, weights: "Weights") -> Actions:
        """What adds to the gradients of `reads`, and to the parameters' momentum. It may spoil those of `writes`."""
        raise NotImplementedError

    def refresh(self) -> None:
        """In evaluation: the model's weights have changed."""
