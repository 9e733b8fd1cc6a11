"""What the model-poisoning attacks share: which updates they know, and how they send what they craft."""

from dataclasses import replace
from typing import Literal, get_args

import torch
from torch import Tensor

from fedqv.attacks.base import Attack, Knowledge
from fedqv.core.errors import require
from fedqv.core.geometry import finite_rows
from fedqv.core.reports import Outcome, Reports

Knows = Literal["benign", "own"]
Form = Literal["paper", "code"]

FLOAT32_MAX = torch.finfo(torch.float32).max


def require_choice(setting: str, value: str, literal: object) -> None:
    choices = get_args(literal)
    require(value in choices, f"attack.{setting} is {value!r}: choose from {', '.join(choices)}")


def usable(reports: Reports) -> Reports:
    """The reports whose updates are finite."""
    finite = finite_rows(reports.updates)
    return reports if finite.all() else reports.select(finite)


def as_float32(update: Tensor) -> Tensor:
    """Saturates instead of overflowing, since the server would drop an infinite update."""
    return update.float().clamp(-FLOAT32_MAX, FLOAT32_MAX)


def from_every_attacker(update: Tensor, knowledge: Knowledge) -> Tensor:
    return as_float32(update).repeat(len(knowledge.own), 1)


def joined(first: Reports, second: Reports) -> Reports:
    columns = ("updates", "sizes", "scores", "parties")
    updates, sizes, scores, parties = (torch.cat([getattr(first, name), getattr(second, name)]) for name in columns)
    return replace(first, updates=updates, sizes=sizes, scores=scores, parties=parties, buffers=None)


def rehearsed(knowledge: Knowledge, sent: Tensor, scores: Tensor, sizes: Tensor | None = None) -> Outcome:
    """What the server would make of the round if the attackers, who come first, sent this."""
    own = replace(knowledge.own, updates=sent, scores=scores, sizes=knowledge.own.sizes if sizes is None else sizes)
    return knowledge.probe(joined(own, usable(knowledge.benign)))


class ModelPoisoning(Attack):
    """An attack that is crafted from the updates that the attackers know.

    Args:
        knows: Whose updates the attackers see: the round's `benign` ones, or only their `own` clean ones.
    """

    reports_clean_score = True

    def __init__(self, knows: Knows = "benign") -> None:
        require_choice("knows", knows, Knows)
        self.knows = knows

    @property
    def needs_honest_updates(self) -> bool:  # type: ignore[override]
        return self.knows == "benign"


class InformedAttack(ModelPoisoning):
    """Model poisoning that is crafted from the honest updates where there are enough, and else from their own."""

    def craft(self, known: Tensor, are_benign: bool, knowledge: Knowledge) -> Tensor:
        """(attackers, d): the updates to send, given at least one finite known update.

        Args:
            known: (k, d): the updates that the attackers see.
            are_benign: Whether those are the honest parties' updates, and not their own.
            knowledge: The attackers' truthful reports, the honest parties' reports, and the scene.
        """
        raise NotImplementedError

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        own = usable(knowledge.own)
        if self.knows == "benign":
            benign = usable(knowledge.benign)
            # A single update has no spread to hide in, so it serves only if the attackers have no more themselves.
            if len(benign) >= 2 or (len(benign) == 1 and len(own) <= 1):
                return self.craft(benign.updates, True, knowledge)
        return self.craft(own.updates, False, knowledge) if len(own) else knowledge.own.updates
