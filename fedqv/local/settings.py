"""The `local.*` settings."""

from dataclasses import dataclass
from typing import Literal

from fedqv.core.errors import require, require_within


@dataclass(frozen=True)
class LocalSettings:
    """How each party trains.

    Args:
        epochs: Passes over the party's data in a round.
        batch_size: Samples in a step. A last batch of one sample is always left out.
        lr: Learning rate of SGD.
        momentum: Momentum of SGD; it starts from zero in every round.
        precision: Lightning's precision for local training.
        drop_last: Leave out each epoch's short last batch. A party with less than one batch still trains on it.
        repeatable: On a GPU, use deterministic algorithms in true float32. false allows faster ones, and TF32.
        weight_decay: Adds (weight_decay/2)·‖θ‖² to the loss, as SGD's argument of that name does.
        proximal: FedProx's μ (Li et al., MLSys 2020): adds (μ/2)·‖θ − w‖², where w is the global model.
    """

    epochs: int = 5
    batch_size: int = 10
    lr: float = 0.01
    momentum: float = 0.5
    precision: Literal["32-true", "bf16-mixed", "16-mixed"] = "32-true"
    drop_last: bool = False
    repeatable: bool = True
    weight_decay: float = 0.0
    proximal: float = 0.0

    def __post_init__(self) -> None:
        require_within("local.epochs", self.epochs, 1, 10_000)
        require_within("local.batch_size", self.batch_size, 1, 2**63 - 1)
        require(0 < self.lr < float("inf"), f"local.lr must be a positive number, not {self.lr}")
        require(0 <= self.momentum < 1, f"local.momentum must be at least 0 and below 1, not {self.momentum}")
        for name, value in ("weight_decay", self.weight_decay), ("proximal", self.proximal):
            require(0 <= value < float("inf"), f"local.{name} must be a finite number from 0 up, not {value}")
