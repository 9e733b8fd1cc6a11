"""The base of attacks that help another attack through."""

from typing import Any

from torch import Tensor

from fedqv.attacks.base import Attack, Knowledge, Scene
from fedqv.core.errors import require
from fedqv.core.reports import Reports
from fedqv.core.samples import Samples


class Carrier(Attack):
    """The base of an attack that wraps another, its payload. It passes on every hook that a subclass leaves alone.

    Args:
        attack: The payload, which the hooks find in `self.attack`.
        default: The payload if `attack` is None.
    """

    def __init__(self, attack: Attack | None, default: Attack) -> None:
        require(
            attack is None or isinstance(attack, Attack),
            f"attack.attack is {attack!r}: give an attack, such as Backdoor(), or leave it out",
        )
        self.attack = default if attack is None else attack
        self.reports_clean_score = self.attack.reports_clean_score
        self.trigger = self.attack.trigger

    @property
    def poisons_each_epoch(self) -> bool:  # type: ignore[override]
        return self.attack.poisons_each_epoch

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        self.attack.check(shape, classes)
        self.trigger = self.attack.trigger  # A payload may build its trigger only once it knows the shape.

    def use_normalisation(self, mean: Tensor, std: Tensor) -> None:
        self.attack.use_normalisation(mean, std)
        self.trigger = self.attack.trigger

    def poison_data(self, samples: Samples, party: int, scene: Scene) -> Samples:
        return self.attack.poison_data(samples, party, scene)

    def gradient_mask(self, scene: Scene) -> Tensor | None:
        return self.attack.gradient_mask(scene)

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        return self.attack.poison_updates(knowledge)

    def poison_buffers(self, knowledge: Knowledge) -> Tensor | None:
        return self.attack.poison_buffers(knowledge)

    def report_scores(self, knowledge: Knowledge, sent: Tensor) -> Tensor:
        return self.attack.report_scores(knowledge, sent)

    def report_sizes(self, knowledge: Knowledge) -> Tensor:
        return self.attack.report_sizes(knowledge)

    def tamper_with_round(self, clean: Reports) -> dict[int, Tensor]:
        return self.attack.tamper_with_round(clean)

    def state_dict(self) -> dict[str, Any]:
        return {"attack": self.attack.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.attack.load_state_dict(state_dict["attack"])
