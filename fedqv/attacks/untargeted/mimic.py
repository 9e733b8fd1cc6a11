"""The attack that only repeats an honest party."""

from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from fedqv.attacks._crafting import from_every_attacker, require_choice, usable
from fedqv.attacks.base import Attack, Knowledge
from fedqv.core import geometry
from fedqv.core.arguments import whole
from fedqv.core.errors import require
from fedqv.core.randomness import stream
from fedqv.core.reports import Reports

Victim = Literal["outlying", "lowest"]


class Mimic(Attack):
    """All attackers copy one honest party's update, so that its data counts for too much.

    They look for the direction z in which the honest updates differ most. From a random z, each warm-up round takes a
    step of the power method, Σᵢ((uᵢ − μ)·z)(uᵢ − μ), and averages it in. The victim is the party with the largest uᵢ·z
    in the last of those rounds. When it is not drawn, they copy the party with the largest uᵢ·z of those that are.

    Karimireddy et al., "Byzantine-Robust Learning on Heterogeneous Datasets via Bucketing", ICLR 2022.

    Args:
        victim: `outlying` is the authors' choice, above. `lowest` is the round's honest party with the lowest id. A
            number is an honest party's id, and means `lowest` in a round that lacks that party. In a round without
            honest parties, they copy the lowest of their own.
        warmup: The number of attacked rounds in which z is learnt.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> Mimic(victim="lowest").poison_updates(toy_knowledge(own=[[0]], benign=[[1], [2], [3]]))
        tensor([[1.]])
    """

    reports_clean_score = True
    needs_honest_updates = True
    former_defaults: ClassVar = {"victim": "lowest"}

    def __init__(self, victim: Victim | int = "outlying", warmup: int = 1) -> None:
        if isinstance(victim, str):
            require_choice("victim", victim, Victim)
        else:
            whole("attack.victim", victim)
        self.victim, self.warmup = victim, whole("attack.warmup", warmup, 1)
        self._rounds, self._chosen = 0, -1
        self._centre = self._direction = torch.zeros((), dtype=torch.float64)

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        benign = usable(knowledge.benign)
        if len(benign) and self.victim == "outlying":
            return from_every_attacker(benign.updates[self._victims_row(benign, knowledge.scene.seed)], knowledge)
        if not isinstance(self.victim, str):
            is_honest = self.victim < knowledge.scene.population and self.victim not in knowledge.scene.attackers
            require(is_honest, f"attack.victim is {self.victim}, which is no honest party's id: choose another")
            if (is_victim := benign.parties == self.victim).any():
                benign = benign.select(is_victim)
        copied = benign if len(benign) else usable(knowledge.own)
        if len(copied):
            return from_every_attacker(copied.updates[copied.parties.argmin()], knowledge)
        return knowledge.own.updates

    def state_dict(self) -> dict[str, Any]:
        return {"search": (self._rounds, self._chosen, self._centre, self._direction)} if self._rounds else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict:
            self._rounds, self._chosen, self._centre, self._direction = state_dict["search"]

    def _victims_row(self, benign: Reports, seed: int) -> int:
        parties = benign.parties.tolist()
        if self._rounds < self.warmup:
            self._turn(benign.updates, seed)
            self._chosen = parties[self._most_outlying(benign)]
        return parties.index(self._chosen) if self._chosen in parties else self._most_outlying(benign)

    def _turn(self, updates: Tensor, seed: int) -> None:
        if not self._rounds:
            self._direction = torch.from_numpy(stream(seed, "mimic").standard_normal(updates.shape[1]))
        self._rounds += 1
        self._centre = self._centre + (geometry.mean(updates) - self._centre) / self._rounds
        step = torch.zeros_like(self._centre)
        for update in updates:
            offset = update - self._centre
            step += offset.dot(self._direction) * offset
        if step.any():  # Equal updates show no direction.
            turned = (self._rounds - 1) * self._direction + step / step.norm()
            self._direction = turned / turned.norm()

    def _most_outlying(self, benign: Reports) -> int:
        by_id = benign.parties.argsort().tolist()
        return max(by_id, key=lambda row: float(benign.updates[row].double().dot(self._direction)))
