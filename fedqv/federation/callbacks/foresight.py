"""Recording whether an attack has looked at when it ends, which a longer run would have told it differently."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from fedqv.attacks.base import Scene


class Foresight(Callback):
    """Its state says whether `scene.last_round` was read. It is None if an earlier release began the run."""

    def __init__(self) -> None:
        self.read_earlier: bool | None = None
        self.reads_at_start = Scene.reads_of_last_round

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.current_epoch == 0:
            self.read_earlier = False

    def state_dict(self) -> dict[str, Any]:
        return {"read_last_round": Scene.reads_of_last_round > self.reads_at_start or self.read_earlier}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.read_earlier = state_dict["read_last_round"]


def read_last_round(checkpoint: dict[str, Any]) -> bool | None:
    """What `Foresight` recorded in the checkpoint."""
    return checkpoint["callbacks"].get(Foresight.__name__, {}).get("read_last_round")
