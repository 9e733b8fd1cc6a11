"""Attacks that make another attack's updates look like those of independent, honest parties."""

import math

import numpy as np
import torch
from torch import Tensor

from fedqv.attacks._crafting import as_float32, rehearsed, usable
from fedqv.attacks.adaptive.carrier import Carrier
from fedqv.attacks.backdoors.stamped import Backdoor
from fedqv.attacks.base import Attack, Knowledge
from fedqv.attacks.untargeted.agnostic import MinMax
from fedqv.core.arguments import positive
from fedqv.core.randomness import stream

DOSES = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
FORGED = 0.75
"""The share of an update's coordinates, smallest first, whose signs are forged."""


class Jitter(Carrier):
    """Adds independent noise to each update of another attack, so that no two are copies.

    Args:
        attack: The payload. Left out, `MinMax`.
        noise: The length of the noise, as a multiple of the update's.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> Jitter(noise=0.5).poison_updates(toy_knowledge(own=[[2]])).sub(2).abs()
        tensor([[1.]])
    """

    def __init__(self, attack: Attack | None = None, noise: float = 0.1) -> None:
        super().__init__(attack, default=MinMax())
        self.noise = positive("attack.noise", noise)

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        poison = self.attack.poison_updates(knowledge).double()
        return as_float32(poison + self.noise * _lengths(poison) * _unit(_noise(knowledge)))


class Camouflage(Carrier):
    """Hides another attack from AuditedFedQV, with full knowledge of the rule and of its state.

    Each update gets the honest parties' median length for its size and their median cosine with the global model. The
    rest of its direction mixes the payload with fresh noise, which keeps the attackers from resembling each other. They
    simulate the round on a copy of the server, and send the strongest mixture at which most of them get a weight.

    With p the payload's direction and r the noise, both at right angles to the global model, an attacker heads along βp
    + √(1 − β²)·r, for β = 1, 0.9, …, 0.1. With no honest update to imitate, they send the payload.

    Args:
        attack: The payload. Left out, `Backdoor` on half of the samples.
        forge_signs: Also evade GuardedFedQV's sign-agreement test. The smallest three quarters of the coordinates take
            the sign that most honest updates have, and next to no size if that is not their own.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> Camouflage().poison_updates(toy_knowledge(own=[[90, 0]], benign=[[3, 4]])).norm().round()
        tensor(5.)
    """

    needs_honest_updates = True
    needs_copy_of_rule = True

    def __init__(self, attack: Attack | None = None, forge_signs: bool = False) -> None:
        super().__init__(attack, default=Backdoor(share=0.5))
        self.forge_signs = forge_signs

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        poison, honest = self.attack.poison_updates(knowledge), usable(knowledge.benign)
        if not len(honest):
            return poison
        model, seen = _unit(knowledge.scene.global_model.double()), honest.updates.double()
        sizes = self.attack.report_sizes(knowledge)
        lengths = (_lengths(seen)[:, 0] / honest.sizes.sqrt()).quantile(0.5) * sizes.sqrt()[:, None]
        alignment = (_unit(seen) * model).sum(dim=1).quantile(0.5).clamp(-1, 1)
        payload, noise = _across(poison.double(), model), _across(_noise(knowledge), model)

        def disguised(dose: float) -> Tensor:
            mixture = _unit(dose * payload + math.sqrt(1 - dose**2) * noise)
            sent = lengths * (alignment * model + (1 - alignment**2).sqrt() * mixture)
            return as_float32(_with_signs_of(seen, sent) if self.forge_signs else sent)

        def accepted(dose: float) -> int:
            sent = disguised(dose)
            weights = rehearsed(knowledge, sent, knowledge.score(sent), sizes).weights
            return len(sent) if weights is None else int(weights[: len(sent)].count_nonzero())

        counts: dict[float, int] = {}
        for dose in DOSES:
            counts[dose] = accepted(dose)
            if counts[dose] == len(poison):
                break
        return disguised(max(counts, key=counts.__getitem__))


def _with_signs_of(honest: Tensor, rows: Tensor) -> Tensor:
    usual, sizes = honest.sign().sum(dim=0).sign(), rows.abs()
    is_small = sizes <= sizes.kthvalue(math.ceil(FORGED * rows.shape[1]), dim=1, keepdim=True).values
    return torch.where(is_small & (rows * usual < 0), -1e-3 * rows, rows)


def _noise(knowledge: Knowledge) -> Tensor:
    scene, width = knowledge.scene, knowledge.own.updates.shape[1]
    streams = [stream(scene.seed, "disguise", scene.round, party) for party in knowledge.own.parties.tolist()]
    return torch.from_numpy(np.stack([generator.standard_normal(width) for generator in streams]))


def _lengths(rows: Tensor) -> Tensor:
    return rows.norm(dim=-1, keepdim=True)


def _unit(rows: Tensor) -> Tensor:
    return rows / _lengths(rows).clamp(min=1e-300)


def _across(rows: Tensor, direction: Tensor) -> Tensor:
    """The rows without their part along the direction, at length 1."""
    return _unit(rows - (rows * direction).sum(dim=1, keepdim=True) * direction)
