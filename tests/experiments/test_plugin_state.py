"""What a plug-in remembers outside `state_dict` survives a resume, or else the run starts afresh."""

import os
import pickle
import random
import threading
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Callback

from fedqv import Aggregator, Attack
from fedqv._internal.plugins.packing import unpack
from fedqv.aggregators import FedQV
from fedqv.experiments.launch import RunsFailed
from tests.experiments.test_more_rounds import lengthen
from tests.helpers import tables, tiny

DRAWS = np.random.default_rng(0)
SEEN = {"rounds": 0}


class Remembers(Aggregator):
    def __init__(self):
        self.lock, self.halve = threading.Lock(), lambda x: x / 2
        self.seen, self.trust, self.recent = set(), defaultdict(lambda: np.float64(1)), deque(maxlen=2)
        self.draws = random.Random(0), np.random.default_rng(0), np.random.RandomState(0), torch.Generator()
        self.gate = torch.nn.Linear(1, 1)
        self.optimiser = torch.optim.Adam(self.gate.parameters(), lr=0.1)
        self.warming_up = True

    def aggregate(self, reports):
        self.seen |= set(reports.parties.tolist())
        self.trust["all"] *= 0.9
        self.recent.append(reports.updates.mean(dim=0))
        self.gate(torch.ones(1)).square().backward()
        self.optimiser.step()
        noise = sum(each.random() for each in self.draws[:3]) + torch.rand(1, generator=self.draws[3])
        factor = self.trust["all"] + self.gate.bias.item() + noise + len(self.seen) / 100 + hasattr(self, "warming_up")
        vars(self).pop("warming_up", None)
        return self.halve(factor * sum(self.recent))


class HoldsARule(Aggregator):
    def __init__(self):
        self.rules = {"vote": FedQV(budget=2)}

    def aggregate(self, reports):
        return self.rules["vote"](reports)


class UsesGlobals(Aggregator):
    def aggregate(self, reports):
        SEEN["rounds"] += 1
        return reports.updates.mean(dim=0) * DRAWS.random() / SEEN["rounds"]


class Escalates(Attack):
    strength = 0

    def poison_updates(self, knowledge):
        self.strength += 1
        return -self.strength * knowledge.own.updates


class Iterates(Aggregator):
    def __init__(self):
        self.rates = (1 / n for n in range(1, 100))

    def aggregate(self, reports):
        return next(self.rates) * reports.updates.mean(dim=0)


@pytest.mark.parametrize(
    "settings",
    [
        {"aggregator": Remembers},
        {"aggregator": {"class_path": "NNM", "rule": Remembers}},
        {"aggregator": HoldsARule, "data.parties": 5},
        {"aggregator": UsesGlobals},
        {"aggregator": "FedAvg", "attack": Escalates},
    ],
)
def test_state_outside_state_dict_is_carried(tmp_path, capfd, settings):
    assert "resuming after round 3" in lengthen(tmp_path, capfd, **settings)
    assert all("state_dict" in torch.load(file, weights_only=True) for file in tmp_path.rglob("last.ckpt"))


def test_state_that_cannot_be_saved_is_named_and_the_run_starts_afresh(tmp_path, capfd):
    assert "lacks Iterates.rates, so the run starts again" in lengthen(tmp_path, capfd, aggregator=Iterates)


class Averages(Callback):
    def on_train_start(self, trainer, pl_module):
        self.trainer, self.file = trainer, Path(os.devnull).open("w")  # noqa: SIM115
        self.weight = next(pl_module.model.parameters())
        self.mean = self.weight.detach().clone()

    def on_train_epoch_start(self, trainer, pl_module):
        if self.trainer.current_epoch == 1 and Path("break").exists():
            raise OSError
        self.weight.data.copy_(self.mean.lerp_(self.weight.detach(), 0.5))
        print(trainer.current_epoch, file=self.file)


def test_a_callbacks_state_survives_an_interruption(folder, capfd):
    settings = {"trainer.callbacks": [Averages]}
    Path("break").touch()
    with pytest.raises(RunsFailed):
        tiny("resumed", **settings)
    Path("break").unlink()
    assert tables(tiny("resumed", **settings)[0]) == tables(tiny("straight", **settings)[0])
    assert "resuming after round 1" in capfd.readouterr().err


class Declares(Aggregator):
    def __init__(self, decay: float = 0.5):
        self.decay, self.momentum = decay, torch.zeros(())

    def aggregate(self, reports):
        self.momentum = self.decay * self.momentum + reports.updates.mean(dim=0)
        return self.momentum

    def state_dict(self):
        return {"momentum": self.momentum}

    def load_state_dict(self, state):
        self.momentum = state["momentum"]


@pytest.mark.parametrize(
    ("settings", "resumes"),
    [
        ({"aggregator": Declares}, True),
        ({"aggregator": Remembers}, False),
        ({"aggregator": HoldsARule}, False),
        ({"aggregator": UsesGlobals}, False),
        ({"attack": Escalates}, False),
    ],
)
def test_an_earlier_releases_checkpoint_is_resumed_if_it_is_whole(tmp_path, capfd, settings, resumes):
    [run] = tiny(tmp_path, rounds=1, **settings)
    checkpoint = torch.load(run.path / "last.ckpt", weights_only=True)
    del checkpoint["callbacks"]["PluginState"]
    torch.save(checkpoint, run.path / "last.ckpt")
    (run.path / "manifest.json").unlink()
    tiny(tmp_path, rounds=1, **settings)
    assert ("resuming after round 1" in capfd.readouterr().err) == resumes


@pytest.mark.parametrize("name", ["builtins\nprint", "pathlib\nPath", f"{__name__}\nPath", "torch.nn.init\nzeros_"])
def test_unpacking_refuses_what_is_not_known_to_be_harmless(name):
    content = torch.tensor(list(f"c{name}\n.".encode()), dtype=torch.uint8)
    with pytest.raises(pickle.UnpicklingError, match="cannot be loaded safely"):
        unpack({"pickle": content, "tensors": []}, {})
