"""Attacks on what a party says about its update, to win more weight for another attack."""

from typing import Any

import torch
from torch import Tensor

from fedqv.attacks.adaptive.carrier import Carrier
from fedqv.attacks.base import Attack, Knowledge
from fedqv.attacks.untargeted.simple import LabelFlip
from fedqv.core.arguments import positive
from fedqv.core.geometry import finite_rows

L2_ANCHOR = 100.0
"""Minus a distance has no lowest value, so the anchor claims this many times the largest honest distance."""


class FalseSize(Carrier):
    """Claims a huge data set, to win weight for another attack.

    Under FedAvg one such party decides the round alone, which is the FedQV paper's motive for quadratic voting.

    Default FedQV caps a liar's vote at the root of its budget, and takes the whole budget for it. Once liars are half
    of a round they set the median, in which it measures sizes.

    Args:
        attack: The payload. Left out, `LabelFlip`; run that alone to compare with honest reports.
        size: The number of samples that each attacker claims.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> FalseSize(size=1e6).report_sizes(toy_knowledge(own=[[0]])).tolist()
        [1000000.0]
    """

    def __init__(self, attack: Attack | None = None, size: float = 1e12) -> None:
        super().__init__(attack, default=LabelFlip())
        self.size = positive("attack.size", size)

    def report_sizes(self, knowledge: Knowledge) -> Tensor:
        return torch.full_like(knowledge.own.sizes, self.size)


class FalseScore(Carrier):
    """Colludes on false scores that push the honest parties out of FedQV's band, to win the vote for another attack.

    One attacker, the anchor, reports a cosine of −1 and the others 0. Scaled over the round, the honest scores then
    lie near 1, outside the band, and the other attackers at its middle. The anchor loses its budget, so a former
    anchor takes the role whenever one is there. A lone attacker reports the midpoint of the honest scores instead.

    With no honest party all report 0. Under `similarity: l2` the anchor reports 100 times the lowest honest score, and
    the others half of that. The lie has no effect on a rule that ignores reported scores.

    Args:
        attack: The payload. Left out, `LabelFlip`; run that alone to compare with honest reports.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> known = toy_knowledge(own=[[0], [0]], benign=[[1]])
        >>> FalseScore().report_scores(known, known.own.updates).tolist()
        [-1.0, 0.0]
    """

    def __init__(self, attack: Attack | None = None) -> None:
        super().__init__(attack, default=LabelFlip())
        self._anchors: set[int] = set()

    def report_scores(self, knowledge: Knowledge, sent: Tensor) -> Tensor:
        honest = knowledge.benign.scores[knowledge.benign.scores.isfinite()]
        parties = knowledge.own.parties
        if not len(honest):
            return torch.zeros_like(knowledge.own.scores)  # Tied scores all scale to the middle of the band.
        # The server drops a non-finite update with its score, so its sender is no use as an anchor.
        heard = parties[finite_rows(sent)].tolist()
        if len(heard) < 2:
            return torch.full_like(knowledge.own.scores, float(honest.min() + honest.max()) / 2)
        anchor = min(self._anchors.intersection(heard) or heard)
        self._anchors.add(anchor)
        lowest, middle = -1.0, 0.0
        if knowledge.similarity == "l2":
            lowest = L2_ANCHOR * float(honest.min()) or -1.0
            middle = lowest / 2
        return torch.full_like(knowledge.own.scores, middle).masked_fill_(parties == anchor, lowest)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"anchors": sorted(self._anchors)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._anchors = set(state_dict["anchors"])
