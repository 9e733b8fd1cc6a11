"""What every attack must keep to."""

import copy
import io
from typing import Any

import cloudpickle
import torch
from lightning import Callback, Trainer

from fedqv._internal.trainers import make_trainer, run_trainer
from fedqv.attacks.base import Attack
from fedqv.config.grid import expand
from fedqv.core.errors import FedQVError
from fedqv.data import load_dataset
from fedqv.federation.build import build_federation, check_parts
from fedqv.local.engines.choice import EngineChoice

_SMALL = {
    "rounds": 4,
    "per_round": 4,
    "attackers_per_round": 2,
    "aggregator": "FedAvg",
    "model": {"class_path": "mlp", "init_args": {"width": 8, "depth": 1}},
    "local": {"epochs": 1, "batch_size": 30},
}


def check_attack(attack: Attack, **settings: Any) -> None:
    """Try copies of an attack in a few short runs on the built-in sample. Nothing is written.

    Args:
        attack: One that has not seen a round yet. It is left as it is.
        settings: Those of `fedqv.fit`, if it needs another model or other data.

    Raises:
        AssertionError: With one line for each part of the contract that is broken.

    Examples:
        >>> from fedqv.attacks import SignFlip
        >>> check_attack(SignFlip())
    """

    def final_model(*callbacks: Callback, **changes: Any) -> torch.Tensor:
        [cell] = expand([_SMALL, settings], {"attack": copy.deepcopy(attack), **changes})
        dataset = load_dataset(cell.settings.data)
        check_parts(cell.settings, dataset)
        federation = build_federation(cell.settings, dataset, EngineChoice("lightning", "cpu", ""))
        all_callbacks = [federation.aggregator, *callbacks]
        trainer = make_trainer(accelerator="cpu", max_epochs=cell.settings.rounds, callbacks=all_callbacks)
        run_trainer(trainer, federation, datamodule=federation.data)
        return torch.cat([value.flatten().double() for value in federation.state_dict().values()]).nan_to_num()

    def expect_the_same(advice: str, *callbacks: Callback) -> None:
        if not final_model(*callbacks).equal(final_model()):
            raise AssertionError(advice)

    contract = {
        "results repeat": lambda: expect_the_same("two runs differ; draw from fedqv.core.randomness.stream"),
        "state survives a checkpoint": lambda: expect_the_same("keep all that it remembers in state_dict", _Resumes()),
        "a lone attacker works": lambda: final_model(attackers_per_round=1),
        "a round without honest parties works": lambda: final_model(per_round=2, attackers_per_round=2),
        "it can be sent to a worker": lambda: cloudpickle.dumps(attack),
    }
    broken: dict[str, str] = {}
    for promise, check in contract.items():
        try:
            check()
        except Exception as error:
            kind = "" if isinstance(error, AssertionError | FedQVError) else f"{type(error).__name__}: "
            broken.setdefault(kind + " ".join(str(error).split()), promise)
    if broken:
        lines = [f"- {promise}: {reason}" for reason, promise in broken.items()]
        raise AssertionError("\n".join([f"{type(attack).__name__} breaks the attack contract:", *lines]))


class _Resumes(Callback):
    """Before round 3, puts a new attack in the old one's place, as a resumed run would."""

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.current_epoch == 2:
            adversary, file = pl_module.adversary, io.BytesIO()
            torch.save(adversary.attack.state_dict(), file)
            adversary.attack = pl_module.settings.attack.build()
            adversary.prepare(pl_module.data)
            adversary.attack.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
