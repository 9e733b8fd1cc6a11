"""Attacks that need nothing but the global models."""

import math
from typing import Any

import torch
from torch import Tensor

from fedqv.attacks._crafting import from_every_attacker
from fedqv.attacks.base import Attack, Knowledge, Scene
from fedqv.core.arguments import positive
from fedqv.core.randomness import seeded_torch, stream, stream_key
from fedqv.models.flat import flatten

_REVIEW_EVERY, _SHRINK, _LEAST_FACTOR = 50, 0.7, 0.5


class MPAF(Attack):
    """Drags the global model toward one fixed, untrained model.

    All attackers send λ(b − w), where b is the model with its layers initialised afresh. The default λ is the paper's
    as we recall it, and is not checked.

    Cao and Gong, "MPAF: Model Poisoning Attacks to Federated Learning based on Fake Clients", CVPR Workshops 2022.

    Args:
        factor: λ.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> once, twice = (MPAF(factor).poison_updates(toy_knowledge(own=[[0]])) for factor in (1, 2))
        >>> twice / once
        tensor([[2.]])
    """

    reports_clean_score = True

    def __init__(self, factor: float = 1e6) -> None:
        self.factor = positive("attack.factor", factor)
        self._base: Tensor | None = None

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        scene = knowledge.scene
        if self._base is None:
            with seeded_torch(stream_key(scene.seed, "mpaf")):
                model = scene.model()
                for module in model.modules():
                    getattr(module, "reset_parameters", lambda: None)()
            self._base = flatten(model).parameters
        return from_every_attacker(self.factor * (self._base.double() - scene.global_model), knowledge)

    def state_dict(self) -> dict[str, Any]:
        return {"base": self._base}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._base = state_dict["base"]


class PoisonedFL(Attack):
    """Pushes every coordinate the same way in all rounds, by as much as the honest parties seem to move it.

    With fixed random signs s, the last global update h and their own last update g, let v = |h − g‖h‖/‖g‖|. All send
    c‖h‖·s⊙v/‖v‖, or zero before there is an h. Every 50 rounds, if no more coordinates have moved along s than chance
    explains at 99%, c shrinks by 0.7, but not below 0.5.

    Xie, Fang and Gong, "Model Poisoning Attacks to Federated Learning via Multi-Round Consistency", CVPR 2025.

    Args:
        factor: The first c.

    Examples:
        >>> from dataclasses import replace
        >>> from fedqv.testing import toy_knowledge
        >>> known = toy_knowledge(own=[[0, 0]])
        >>> scene = replace(known.scene, last_update=torch.tensor([3.0, -4.0]))
        >>> PoisonedFL().poison_updates(replace(known, scene=scene)).abs()
        tensor([[24., 32.]])
    """

    reports_clean_score = True

    def __init__(self, factor: float = 8.0) -> None:
        self.factor = positive("attack.factor", factor)
        self._state: dict[str, Any] = {"factor": factor, "sent": None, "reviewed": None, "model": None}

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        scene = knowledge.scene
        signs = torch.from_numpy(stream(scene.seed, "poisonedfl").choice([-1.0, 1.0], len(scene.global_model)))
        self._review(scene, signs)
        if scene.last_update is None:
            return torch.zeros_like(knowledge.own.updates)
        moved, sent = scene.last_update.double(), self._state["sent"]
        rest = moved if sent is None else moved - sent * (moved.norm() / sent.norm()).nan_to_num(0, 0)
        pattern = (rest if rest.any() else moved).abs()
        sent = (self._state["factor"] * moved.norm() * signs * pattern / pattern.norm()).nan_to_num(0, 0, 0)
        self._state = self._state | {"sent": sent}
        return from_every_attacker(sent, knowledge)

    def state_dict(self) -> dict[str, Any]:
        return self._state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._state = state_dict

    def _review(self, scene: Scene, signs: Tensor) -> None:
        factor, reviewed = self._state["factor"], self._state["reviewed"]
        if reviewed is not None:
            if scene.round < reviewed + _REVIEW_EVERY:
                return
            along = ((scene.global_model - self._state["model"]).sign() == signs).sum()
            if along < chance_bound(len(signs)) and factor * _SHRINK >= _LEAST_FACTOR:
                factor *= _SHRINK
        self._state = self._state | {"factor": factor, "reviewed": scene.round, "model": scene.global_model.clone()}


def chance_bound(coins: int) -> int:
    """The number of heads that fair coins stay below 99 times in 100.

    >>> chance_bound(139_960)
    70415
    """
    return int(coins / 2 + 1.163 * math.sqrt(coins))
