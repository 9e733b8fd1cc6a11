"""The authors' Gaussian, Krum and QV-Adaptive attacks."""

import torch
from torch import Tensor

from fedqv.attacks._crafting import as_float32, from_every_attacker, usable
from fedqv.attacks.base import Attack, Knowledge
from fedqv.attacks.untargeted.negated import NegatedModel, one_neighbour_krum
from fedqv.attacks.untargeted.simple import Gaussian
from fedqv.core import geometry
from fedqv.core.reports import Reports
from fedqv.voting import min_max


class ReleasedGaussian(Gaussian):
    """The authors' Gaussian attack: an honest update, plus normal noise that is rounded towards zero.

    Args:
        std: The standard deviation of the noise, before rounding.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> ReleasedGaussian().poison_updates(toy_knowledge(own=[[0.25] * 9999])).median()
        tensor(0.2500)
    """

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        return knowledge.own.updates + super().poison_updates(knowledge).trunc_()


class ReleasedKrumAttack(NegatedModel):
    """The authors' Krum attack: `NegatedModel`, which also negates the model that it picks.

    That happens even if its party is honest, and even in a round without attackers. No real attacker could do it.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> ReleasedKrumAttack().tamper_with_round(toy_reports([[9], [1], [2]]))
        {1: tensor([-3.])}
    """

    def __init__(self) -> None:
        super().__init__(pick="krum")

    def tamper_with_round(self, clean: Reports) -> dict[int, Tensor]:
        clean = usable(clean)
        if not len(clean):
            return {}
        row = one_neighbour_krum(clean.updates, clean.parties)
        return {int(clean.parties[row]): as_float32(-clean.updates[row].double() - 2 * clean.global_model.double())}


class ReleasedQVAdaptive(Attack):
    """The authors' QV-Adaptive: minus the attackers' mean model, under a score that silences the vote.

    Their clean scores are scaled among themselves to xᵢ in [0, 1], and the mean is weighted by √(nᵢ(1 − ln xᵢ)), or
    √nᵢ where xᵢ = 0. Where every party may vote, two or more attackers all report 1 − ⌊maxᵢ Σ_{j>i} (xᵢ − xⱼ)²⌋, but
    at least −1, below which they would be screened out. Where a defence picks the voters, they report clean scores.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> ReleasedQVAdaptive().poison_updates(toy_knowledge(own=[[2]]))
        tensor([[-4.]])
    """

    reports_clean_score = True

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        own = usable(knowledge.own)
        if not len(own):
            return knowledge.own.updates
        scaled = min_max(own.scores, tied=0.0)
        credits = torch.where(scaled > 0, 1 - scaled.log(), 1.0)
        mean = geometry.mean(own.updates, (own.sizes * credits).sqrt())
        return from_every_attacker(-mean - 2 * knowledge.scene.global_model.double(), knowledge)

    def report_scores(self, knowledge: Knowledge, sent: Tensor) -> Tensor:
        own = usable(knowledge.own)
        if len(own) < 2:
            return knowledge.own.scores
        columns = knowledge.probe(own).details
        if "vote" not in columns or "selected" in columns:
            return knowledge.own.scores
        scaled = min_max(own.scores[own.parties.argsort()], tied=0.0)
        spread = (scaled[:, None] - scaled).square().triu().sum(dim=1).max()
        return torch.full_like(knowledge.own.scores, max(-1.0, 1 - int(spread)))
