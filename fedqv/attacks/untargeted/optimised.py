"""IPM and ALIE, with the strength that harms the server's own rule most."""

from collections.abc import Callable
from functools import partial
from typing import Literal, Protocol, runtime_checkable

from torch import Tensor

from fedqv.attacks._crafting import InformedAttack, Knows, from_every_attacker, rehearsed, require_choice, usable
from fedqv.attacks.base import Knowledge
from fedqv.core import geometry
from fedqv.core.arguments import whole
from fedqv.core.reports import Reports

Shifted = Literal["weights", "gradients"]
_FIRST_STEP, _SHRINK = 10.0, 0.8


@runtime_checkable
class _SearchesPlanes(Protocol):
    """A probe that answers many trials for about the price of one."""

    def in_plane(
        self, own: Reports, benign: Reports, centre: Tensor, direction: Tensor
    ) -> Callable[[float, float], float] | None: ...


class _Optimised(InformedAttack):
    needs_copy_of_rule = True

    def __init__(self, knows: Knows = "benign", trials: int = 20) -> None:
        super().__init__(knows)
        self.trials = whole("attack.trials", trials, least=2)

    def _line(self, known: Tensor, centre: Tensor) -> tuple[float, Tensor]:
        """The update at τ = 0 as a multiple of the centre, and what it gains with each unit of τ."""
        raise NotImplementedError

    def craft(self, known: Tensor, are_benign: bool, knowledge: Knowledge) -> Tensor:
        centre = geometry.mean(known)
        start, direction = self._line(known, centre)

        def sent(strength: float) -> Tensor:
            return from_every_attacker(start * centre + strength * direction, knowledge)

        def harm(strength: float) -> float:
            return float((rehearsed(knowledge, sent(strength), knowledge.own.scores).update - centre).norm())

        quick = None
        if isinstance(knowledge.probe, _SearchesPlanes):
            quick = knowledge.probe.in_plane(knowledge.own, usable(knowledge.benign), centre, direction)
        return sent(_climb(partial(quick, start) if quick else harm, self.trials))


def _climb(harm: Callable[[float], float], trials: int) -> float:
    """From 0 up, in steps that double until one fails, and from then on shrink."""
    best, most, step, growing = 0.0, harm(0.0), _FIRST_STEP, True
    for _ in range(trials - 1):
        if better := (found := harm(best + step)) > most:
            best, most = best + step, found
        growing = growing and better
        step *= 2 if growing else _SHRINK
    return best


class OptimisedIPM(_Optimised):
    """`IPM` with the multiple that takes the server's rule furthest from the honest mean.

    All attackers send −τμ. Each round they search for the τ that maximises ‖aggregate − μ‖ on a copy of the server.

    Allouah et al., "Fixing by Mixing: A Recipe for Optimal Byzantine ML under Heterogeneity", AISTATS 2023. The search
    is ByzFL's.

    Args:
        knows: Whose updates give μ: the round's `benign` ones, or only the attackers' `own` clean ones.
        trials: How many values of τ are tried.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> OptimisedIPM().poison_updates(toy_knowledge(own=[[0]], benign=[[1], [1]]))
        tensor([[-5242870.]])
    """

    def _line(self, known: Tensor, centre: Tensor) -> tuple[float, Tensor]:
        return 0.0, -centre


class OptimisedALIE(_Optimised):
    """`ALIE` with the shift that takes the server's rule furthest from the honest mean.

    All attackers send μ + τσ. Each round they search for the τ that maximises ‖aggregate − μ‖ on a copy of the server.

    Allouah et al., "Fixing by Mixing: A Recipe for Optimal Byzantine ML under Heterogeneity", AISTATS 2023. The search
    is ByzFL's.

    Args:
        knows: Whose updates give μ and σ: the round's `benign` ones, or only the attackers' `own` clean ones.
        trials: How many values of τ are tried.
        shifts: What τσ is added to. ByzFL adds it to the `weights` when it trains with FedAvg, and to the `gradients`
            when it trains with SGD, as in the paper. The update is then μ − τσ, which can do far more or less harm.

    Examples:
        >>> from dataclasses import replace
        >>> from fedqv.aggregators import Median
        >>> from fedqv.testing import toy_knowledge
        >>> OptimisedALIE().poison_updates(replace(toy_knowledge(own=[[0]], benign=[[1], [2], [3]]), probe=Median()))
        tensor([[12.]])
    """

    def __init__(self, knows: Knows = "benign", trials: int = 20, shifts: Shifted = "weights") -> None:
        super().__init__(knows, trials)
        require_choice("shifts", shifts, Shifted)
        self.shifts = shifts

    def _line(self, known: Tensor, centre: Tensor) -> tuple[float, Tensor]:
        deviation = geometry.deviation(known, centre)
        return 1.0, deviation if self.shifts == "weights" else -deviation
