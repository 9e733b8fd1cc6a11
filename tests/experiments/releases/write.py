"""Writes a release's run folders into the current folder: `PYTHONPATH=CHECKOUT python write.py [ENGINE]...`

Each folder beside this file was written once, by the commit that it is named after. Never write one again.
"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from fedqv import fit
from fedqv.aggregators import FedQV

SETTINGS = {
    "rounds": 4,
    "per_round": 5,
    "data": {"parties": 10},  # Parties return, so a resumed run needs their budgets.
    "model": {"class_path": "mlp", "init_args": {"width": 2, "depth": 1}},
    "local": {"epochs": 1, "batch_size": 200, "lr": 0.05},
    "attack": "Neurotoxin",
    "wandb": {"mode": "disabled"},
    "accelerator": "cpu",
    "workers": 1,
}


def write(name, engine):
    with suppress(KeyboardInterrupt, SystemExit):
        fit(SETTINGS, engine=engine)
    shutil.copytree("runs", name, ignore=shutil.ignore_patterns(".*"))
    shutil.rmtree("runs")


def interrupted_in_round_3(rule, trainer, module):
    if trainer.current_epoch == 2:
        raise KeyboardInterrupt


if __name__ == "__main__":
    assert not any(Path().iterdir()), "start in an empty folder"
    write("finished", "lightning")
    for engine in sys.argv[1:]:
        write(engine, engine)
    with patch.object(FedQV, "on_train_epoch_start", interrupted_in_round_3):
        write("interrupted", "lightning")
