"""Attacks that go as far from the mean as the known updates lie from each other, whatever the aggregator.

Shejwalkar and Houmansadr, "Manipulating the Byzantine", NDSS 2021.
"""

from typing import Literal

import torch
from torch import Tensor

from fedqv.attacks._crafting import Form, InformedAttack, Knows, from_every_attacker, require_choice, usable
from fedqv.attacks.base import Attack, Knowledge
from fedqv.core import geometry

Direction = Literal["std", "unit", "sign"]


def _min_max_step(known: Tensor, centre: Tensor, push: Tensor) -> Tensor:
    """The largest γ that keeps centre + γ·push within the known updates' diameter of each of them."""
    squared, along = geometry.offsets(known, centre, push)
    slack = (geometry.squared_distances(known).max() - squared).clamp(min=0)
    length = push.dot(push)
    return (((along.square() + length * slack).sqrt() - along) / length).min()


class _BoundedAttack(InformedAttack):
    """Sends μ + γp, with the largest γ that a bound allows.

    Args:
        knows: Whose updates the attackers see: the round's `benign` ones, or only their `own` clean ones.
        direction: p, which is −σ for `std`, −μ/‖μ‖ for `unit` and −sign(μ) for `sign`.
    """

    def __init__(self, knows: Knows = "benign", direction: Direction = "std") -> None:
        super().__init__(knows)
        require_choice("direction", direction, Direction)
        self.direction = direction

    def _step(self, known: Tensor, centre: Tensor, push: Tensor) -> Tensor:
        raise NotImplementedError

    def craft(self, known: Tensor, are_benign: bool, knowledge: Knowledge) -> Tensor:
        centre = geometry.mean(known)
        if self.direction == "std":
            push = -geometry.deviation(known, centre)
        else:
            push = -centre if self.direction == "unit" else -centre.sign()  # γ makes up for the length of p.
        if push.any():
            centre += self._step(known, centre, push) * push
        return from_every_attacker(centre, knowledge)


class MinMax(_BoundedAttack):
    """Moves off the mean until it is as far from some known update as any two of them are apart.

    All attackers send m = μ + γp with the largest γ for which max ‖m − uᵢ‖ ≤ max ‖uᵢ − uⱼ‖, found in closed form.

    Shejwalkar and Houmansadr, "Manipulating the Byzantine: Optimizing Model Poisoning Attacks and Defenses for
    Federated Learning", NDSS 2021.

    Args:
        knows: Whose updates the attackers see: the round's `benign` ones, or only their `own` clean ones.
        direction: p, which is −σ for `std`, −μ/‖μ‖ for `unit` and −sign(μ) for `sign`.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> MinMax().poison_updates(toy_knowledge(own=[[0]], benign=[[1], [2], [6]]))
        tensor([[1.]])
    """

    def _step(self, known: Tensor, centre: Tensor, push: Tensor) -> Tensor:
        return _min_max_step(known, centre, push)


class MinSum(_BoundedAttack):
    """Moves off the mean until its summed squared distance to the known updates equals the largest of theirs.

    All attackers send m = μ + γp with the largest γ for which Σ ‖m − uᵢ‖² ≤ maxᵢ Σⱼ ‖uᵢ − uⱼ‖², which is γ = max ‖μ −
    uᵢ‖ / ‖p‖.

    Shejwalkar and Houmansadr, "Manipulating the Byzantine: Optimizing Model Poisoning Attacks and Defenses for
    Federated Learning", NDSS 2021.

    Args:
        knows: Whose updates the attackers see: the round's `benign` ones, or only their `own` clean ones.
        direction: p, which is −σ for `std`, −μ/‖μ‖ for `unit` and −sign(μ) for `sign`.
        form: With `code`, as in the authors' code, the smallest of the sums is the bound, so that γ = min ‖μ − uᵢ‖ /
            ‖p‖, and γ is at most 20.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> MinSum().poison_updates(toy_knowledge(own=[[0]], benign=[[1], [2], [6]]))
        tensor([[0.]])
    """

    def __init__(self, knows: Knows = "benign", direction: Direction = "std", form: Form = "paper") -> None:
        super().__init__(knows, direction)
        require_choice("form", form, Form)
        self.form = form

    def _step(self, known: Tensor, centre: Tensor, push: Tensor) -> Tensor:
        squared, _ = geometry.offsets(known, centre, push)
        if self.form == "paper":
            return (squared.max() / push.dot(push)).sqrt()
        most = 20 / push.norm().item() if self.direction == "unit" else 20
        return (squared.min() / push.dot(push)).sqrt().clamp(max=most)


class QVAdaptive(Attack):
    """The FedQV paper's attack on its own rule: a Min-Max model under a middling score.

    With w̄ the mean of the attackers' clean models weighted by √size, all send w̄ − ν·sign(w̄ − w), where ν is the
    largest that meets the Min-Max bound over those models and the global model w. All report the midpoint of their
    clean scores.

    Chu and Laoutaris, "FedQV: Leveraging Quadratic Voting in Federated Learning", SIGMETRICS 2024. The paper only
    sketches the attack, and this is our reading. Counting w gives a lone attacker room to move.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> QVAdaptive().poison_updates(toy_knowledge(own=[[2], [4]])).flatten()
        tensor([0., 0.])
    """

    reports_clean_score = True

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        own = usable(knowledge.own)
        if not len(own):
            return knowledge.own.updates
        centre = geometry.mean(own.updates, own.sizes.sqrt())
        push = -centre.sign()
        if push.any():
            with_global_model = torch.cat([own.updates, torch.zeros_like(own.updates[:1])])
            centre += _min_max_step(with_global_model, centre, push) * push
        return from_every_attacker(centre, knowledge)

    def report_scores(self, knowledge: Knowledge, sent: Tensor) -> Tensor:
        scores = knowledge.own.scores
        finite = scores[scores.isfinite()]
        return torch.full_like(scores, float(finite.min() + finite.max()) / 2) if len(finite) else scores
