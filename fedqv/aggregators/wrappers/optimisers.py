"""The server's optimisers: steps after a rule, which take its aggregate Δ as a descent direction."""

from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from fedqv.aggregators.averages import FedAvg
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.wrappers.base import Wrapper
from fedqv.core.arguments import below_one, positive
from fedqv.core.reports import Outcome, Reports


class _ServerOptimiser(Wrapper):
    """Its moments start at zero, and skip empty rounds and the buffers."""

    def __init__(self, rule: Aggregator | None, lr: float, momentum: float) -> None:
        super().__init__(FedAvg() if rule is None else rule)
        self.averages_buffers = self.rule.averages_buffers
        self.lr = positive(f"{type(self).__name__}.lr", lr)
        self.momentum = below_one(f"{type(self).__name__}.momentum", momentum)
        self._first = self._second = torch.zeros((), dtype=torch.float64)

    def aggregate(self, reports: Reports) -> Outcome:
        outcome = self.rule(reports)
        return outcome if outcome.empty else replace(outcome, update=self.lr * self._step(outcome.update.double()))

    def state_dict(self) -> dict[str, Any]:
        return {"rule": super().state_dict(), "first": self._first, "second": self._second}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict["rule"])
        self._first, self._second = state_dict["first"], state_dict["second"]

    def _step(self, delta: Tensor) -> Tensor:
        raise NotImplementedError


class FedAvgM(_ServerOptimiser):
    """After another rule: momentum on the server.

    m ← βm + Δ, and the update is ηm.

    Hsu et al., "Measuring the Effects of Non-Identical Data Distribution for Federated Visual Classification", arXiv
    2019.

    Args:
        rule: What gives Δ. Left out, `FedAvg`.
        lr: η. At 1 − β, a steady Δ gives the step that the rule alone would take. Papers often take 1, which makes it
            ten times longer, and lower `local.lr` instead.
        momentum: β.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> rule = FedAvgM(lr=1, momentum=0.5)
        >>> [rule(toy_reports([[4]])).update.item() for _ in range(3)]
        [4.0, 6.0, 7.0]
    """

    former_defaults: ClassVar = {"lr": 1.0}

    def __init__(self, rule: Aggregator | None = None, lr: float = 0.1, momentum: float = 0.9) -> None:
        super().__init__(rule, lr, momentum)

    def _step(self, delta: Tensor) -> Tensor:
        self._first = self.momentum * self._first + delta
        return self._first


class FedAdam(_ServerOptimiser):
    """After another rule: Adam on the server.

    m ← β₁m + (1 − β₁)Δ and v ← β₂v + (1 − β₂)Δ², and the update is ηm/(√v + τ). There is no correction of the bias,
    which Flower's version adds.

    Reddi et al., "Adaptive Federated Optimization", ICLR 2021.

    Args:
        rule: What gives Δ. Left out, `FedAvg`.
        lr: η. Each weight moves by about this much in a round. Flower's 0.1 is too much for a small model.
        momentum: β₁.
        decay: β₂.
        tau: τ.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> FedAdam(lr=1.01)(toy_reports([[1]])).update
        tensor([1.])
    """

    former_defaults: ClassVar[dict[str, float]] = {"lr": 0.1}

    def __init__(
        self,
        rule: Aggregator | None = None,
        lr: float = 0.01,
        momentum: float = 0.9,
        decay: float = 0.99,
        tau: float = 0.001,
    ) -> None:
        super().__init__(rule, lr, momentum)
        self.decay = below_one(f"{type(self).__name__}.decay", decay)
        self.tau = positive(f"{type(self).__name__}.tau", tau)

    def _step(self, delta: Tensor) -> Tensor:
        self._first = self.momentum * self._first + (1 - self.momentum) * delta
        self._second = self._second + (1 - self.decay) * self._pull(delta.square())
        return self._first / (self._second.sqrt() + self.tau)

    def _pull(self, squared: Tensor) -> Tensor:
        return squared - self._second


class FedYogi(FedAdam):
    """After another rule: Yogi on the server, whose second moment changes more gently than Adam's.

    As `FedAdam`, with v ← v − (1 − β₂)Δ²·sign(v − Δ²).

    Reddi et al., "Adaptive Federated Optimization", ICLR 2021.

    Args:
        rule: What gives Δ. Left out, `FedAvg`.
        lr: η.
        momentum: β₁.
        decay: β₂.
        tau: τ.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> FedYogi(lr=1.01)(toy_reports([[1]])).update
        tensor([1.])
    """

    former_defaults: ClassVar = {}

    def __init__(
        self,
        rule: Aggregator | None = None,
        lr: float = 0.01,
        momentum: float = 0.9,
        decay: float = 0.99,
        tau: float = 0.001,
    ) -> None:
        super().__init__(rule, lr, momentum, decay, tau)

    def _pull(self, squared: Tensor) -> Tensor:
        return squared * (squared - self._second).sign()
