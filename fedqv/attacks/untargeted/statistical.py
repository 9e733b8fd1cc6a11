"""The usual baselines of Byzantine-robust learning, made from the honest updates' mean and spread."""

import math
from statistics import NormalDist

from torch import Tensor

from fedqv.attacks._crafting import Form, InformedAttack, Knows, from_every_attacker, require_choice
from fedqv.attacks.base import Knowledge
from fedqv.core import geometry
from fedqv.core.arguments import positive
from fedqv.core.errors import require


class ALIE(InformedAttack):
    """A Little Is Enough: shifts every coordinate by a fraction of its standard deviation.

    All attackers send μ − zσ. With f attackers among the round's n parties, z = Φ⁻¹((n − f − k) / (n − f)), where k =
    ⌊n/2⌋ + 1 − f is the number of honest parties that they need for a majority.

    For ten parties z is negative at f = 1, 0 at f = 2 and 0.18 at f = 3: a weak attack, so try a larger `z` too. f is
    capped at ⌊n/2⌋, and z is 0 for under three parties. ByzFL adds τσ to gradients, so its τ is z.

    Baruch et al., "A Little Is Enough: Circumventing Defenses For Distributed Learning", NeurIPS 2019.

    Args:
        knows: Whose updates the attackers see: the round's `benign` ones, or only their `own` clean ones.
        z: The shift, in standard deviations. Left out, it follows from each round's n and f.
        form: With `code`, as in the authors' code, they send μ + zσ of their own updates, whatever they know, with the
            population deviation. z is then 1.5 unless given.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> ALIE(z=1.5).poison_updates(toy_knowledge(own=[[0]], benign=[[1], [2], [3]]))
        tensor([[0.5000]])
    """

    def __init__(self, knows: Knows = "benign", z: float | None = None, form: Form = "paper") -> None:
        super().__init__(knows)
        require_choice("form", form, Form)
        require(z is None or math.isfinite(z), f"attack.z is {z}: give a finite number, or leave it out")
        self.knows, self.z, self.form = "own" if form == "code" else knows, z, form

    def craft(self, known: Tensor, are_benign: bool, knowledge: Knowledge) -> Tensor:
        attackers, centre = len(knowledge.own), geometry.mean(known)
        if self.form == "code":
            z = -(1.5 if self.z is None else self.z) * math.sqrt(1 - 1 / len(known))
        else:
            z = _majority_shift(attackers + len(knowledge.benign), attackers) if self.z is None else self.z
        return from_every_attacker(centre - z * geometry.deviation(known, centre), knowledge)


def _majority_shift(parties: int, attackers: int) -> float:
    if parties < 3:
        return 0.0
    # The formula is infinite once the attackers are a majority, so z stops growing just before.
    honest = parties - min(attackers, parties // 2)
    return NormalDist().inv_cdf((parties - parties // 2 - 1) / honest)


class IPM(InformedAttack):
    """Inner product manipulation: sends a multiple of minus the mean update.

    All attackers send −εμ.

    Xie et al., "Fall of Empires: Breaking Byzantine-tolerant SGD by Inner Product Manipulation", UAI 2019.

    Args:
        knows: Whose updates the attackers see: the round's `benign` ones, or only their `own` clean ones.
        epsilon: The multiple ε.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> IPM(epsilon=2).poison_updates(toy_knowledge(own=[[0]], benign=[[1], [2], [3]]))
        tensor([[-4.]])
    """

    def __init__(self, knows: Knows = "benign", epsilon: float = 0.1) -> None:
        super().__init__(knows)
        self.epsilon = positive("attack.epsilon", epsilon)

    def craft(self, known: Tensor, are_benign: bool, knowledge: Knowledge) -> Tensor:
        return from_every_attacker(-self.epsilon * geometry.mean(known), knowledge)
