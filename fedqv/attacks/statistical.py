"""The usual baselines of Byzantine-robust learning, made from the honest updates' mean, spread or one of them."""

import math
from statistics import NormalDist

from torch import Tensor

from fedqv import geometry
from fedqv.attacks.base import Attack, Knowledge
from fedqv.attacks.crafting import InformedAttack, Knows, from_every_attacker, usable
from fedqv.errors import require


class ALIE(InformedAttack):
    """A Little Is Enough: shifts every coordinate by a fraction of its standard deviation.

    All attackers send μ − zσ. With f attackers among the round's n parties, z = Φ⁻¹((n − f − k) / (n − f)), where
    k = ⌊n/2⌋ + 1 − f is the number of honest parties that they need for a majority. Baruch et al., NeurIPS 2019.

    Args:
        knows: Whose updates the attackers see: the round's `benign` ones, or only their `own` clean ones.
        z: The shift, in standard deviations. Left out, it follows from each round's n and f.
    """

    def __init__(self, knows: Knows = "benign", z: float | None = None) -> None:
        super().__init__(knows)
        require(z is None or math.isfinite(z), f"attack.z is {z}: give a finite number, or leave it out")
        self.z = z

    def craft(self, known: Tensor, are_benign: bool, knowledge: Knowledge) -> Tensor:
        attackers = len(knowledge.own)
        z = _majority_shift(attackers + len(knowledge.benign), attackers) if self.z is None else self.z
        centre = geometry.mean(known)
        return from_every_attacker(centre - z * geometry.deviation(known, centre), knowledge)


def _majority_shift(parties: int, attackers: int) -> float:
    if parties < 3:
        return 0.0
    # The formula is infinite once the attackers are a majority, so z stops growing just before.
    honest = parties - min(attackers, parties // 2)
    return NormalDist().inv_cdf((parties - parties // 2 - 1) / honest)


class IPM(InformedAttack):
    """Inner product manipulation: sends a multiple of minus the mean update.

    All attackers send −εμ. Xie et al., "Fall of Empires", UAI 2019.

    Args:
        knows: Whose updates the attackers see: the round's `benign` ones, or only their `own` clean ones.
        epsilon: The multiple ε.
    """

    def __init__(self, knows: Knows = "benign", epsilon: float = 0.1) -> None:
        super().__init__(knows)
        require(0 < epsilon < math.inf, f"attack.epsilon is {epsilon}: give a finite number above 0")
        self.epsilon = epsilon

    def craft(self, known: Tensor, are_benign: bool, knowledge: Knowledge) -> Tensor:
        return from_every_attacker(-self.epsilon * geometry.mean(known), knowledge)


class Mimic(Attack):
    """All attackers copy one honest party's update, so that its data counts for too much.

    They copy the round's honest party with the lowest id, or the lowest of their own if there is none.
    Karimireddy et al., "Byzantine-Robust Learning on Heterogeneous Datasets via Bucketing", ICLR 2022.
    """

    reports_clean_score = True

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        for reports in map(usable, (knowledge.benign, knowledge.own)):
            if len(reports):
                return from_every_attacker(reports.updates[reports.parties.argmin()], knowledge)
        return knowledge.own.updates
