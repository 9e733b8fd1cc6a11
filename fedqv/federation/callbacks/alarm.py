"""Saying at once that honest training has gone wrong."""

from collections.abc import Callable
from typing import Any

from lightning import Callback, Trainer


class ScreeningAlarm(Callback):
    """Speaks once, in the first round that screens out at least half of its honest parties."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self.say = say
        self.has_spoken = False

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        honest = [row["screened"] for row in pl_module.vote_rows if not row["malicious"]]
        if not self.has_spoken and 0 < len(honest) <= 2 * sum(honest):
            self.has_spoken = True
            self.say(
                f"warning: in round {trainer.current_epoch + 1}, {sum(honest):.0f} of {len(honest)} honest parties "
                "were screened out, as their training diverged; unless an attack wrecked the model, lower local.lr"
            )
