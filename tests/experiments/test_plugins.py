import importlib
import sys

import numpy as np
import pytest
import torch

from fedqv import Aggregator, Attack, fit
from fedqv.core.errors import ConfigError
from fedqv.experiments.executors import local as workers
from fedqv.experiments.launch import RunsFailed
from tests.helpers import tables, tiny

MINE = """
import torch
from lightning import LightningModule
from fedqv import Aggregator, Attack
from knobs import DAMPING

class Damped(Aggregator):
    def __init__(self, scale=1.0):
        self.scale = scale

    def aggregate(self, reports):
        return 1.0 * DAMPING * self.scale * reports.updates.mean(dim=0)

class Lazy(Attack):
    def poison_updates(self, knowledge):
        return torch.zeros_like(knowledge.own.updates)

class Net(torch.nn.Sequential):
    def __init__(self, classes):
        super().__init__(torch.nn.Flatten(), torch.nn.LazyLinear(classes))

class Lit(LightningModule):
    def __init__(self, lr: float = 0.001):
        super().__init__()
        self.net, self.lr = Net(10), lr

    def forward(self, x):
        return self.net(x)

    def training_step(self, batch, batch_idx):
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.lr)
"""


@pytest.fixture
def mine(folder):
    (folder / "mine.py").write_text(MINE)
    (folder / "knobs.py").write_text("DAMPING = 1.0\n")
    return folder / "mine.py"


@pytest.mark.parametrize("model", ["mine.Net", "mine.Lit"])
def test_own_classes_run_in_worker_processes(cli, mine, tiny_yaml, model):
    flags = ["--aggregator", "mine.Damped", "--aggregator.scale", "0.9", "--attack", "mine.Lazy", "--model", model]
    assert cli("fit", "--config", tiny_yaml, *flags, "--grid.seed", "[0, 1]", "--workers", 2)[0] == 0
    parts = {"aggregator": {"class_path": "mine.Damped", "scale": 0.9}, "attack": "mine.Lazy", "model": model}
    [here] = tiny("here", **parts)
    assert tables(here) == tables(tiny("runs", **parts)[0])
    assert len(list(mine.parent.glob("runs/*"))) == 2
    assert here.metrics["acc"].iloc[-1] > 30
    assert f'"acc": {here.metrics["acc"].iloc[-1]}' in cli("test", here.path)[1]


def test_workers_that_cannot_fork_give_the_same_bits(mine, monkeypatch):
    forked = tiny("forked", aggregator="mine.Damped", grid={"seed": [0, 1]})
    monkeypatch.setattr(workers, "CAN_FORK", False)
    spawned = tiny("spawned", aggregator="mine.Damped", grid={"seed": [0, 1]})
    assert [tables(run) for run in spawned] == [tables(run) for run in forked]


@pytest.mark.parametrize("edited", ["mine.py", "knobs.py"])
def test_an_edit_gives_a_new_run_with_new_numbers(mine, edited):
    [before] = tiny("runs", aggregator="mine.Damped")
    assert tiny("runs", aggregator="mine.Damped")[0].path == before.path
    file = mine.parent / edited
    file.write_text(file.read_text().replace("1.0 *", "0.0 *").replace("G = 1.0", "G = 0.0"))
    [after] = tiny("runs", aggregator="mine.Damped")
    assert sys.modules["fedqv.aggregators.base"].Aggregator is Aggregator
    assert after.path != before.path
    assert after.manifest["code"]["aggregator"] != before.manifest["code"]["aggregator"]
    assert after.metrics["loss"].nunique() == 1 < before.metrics["loss"].nunique()


def test_code_imported_before_an_edit_is_not_filed_under_the_edited_source(mine):
    sys.path.insert(0, str(mine.parent))
    old = importlib.import_module("mine").Damped
    mine.write_text(MINE.replace("1.0 *", "0.00 *"))
    [stale] = tiny("runs", aggregator=old())
    [by_path] = tiny("runs", aggregator="mine.Damped")
    assert by_path.path != stale.path
    assert by_path.metrics["loss"].nunique() == 1


def test_objects_from_python_are_copied_for_each_run_and_named_by_their_state(tmp_path):
    class Counts(Aggregator):
        def __init__(self, scale):
            self.scale, self.calls = scale, 0

        def aggregate(self, reports):
            self.calls += 1
            return self.scale / self.calls * reports.updates.mean(dim=0)

    rule = Counts(torch.tensor(1.0))
    runs = tiny(tmp_path / "grid", aggregator=rule, grid={"seed": [0, 1]})
    assert rule.calls == 0
    assert tables(runs[1]) == tables(tiny(tmp_path / "alone", aggregator=rule, seed=1)[0])
    assert tiny(tmp_path / "grid", aggregator=Counts(torch.tensor(0.5)))[0].path != runs[0].path
    with pytest.raises(ConfigError):
        fit(runs[0].path / "config.yaml")


class Noisy(Aggregator):
    def aggregate(self, reports):
        return torch.randn_like(reports.global_model) * np.random.rand()  # noqa: NPY002


def test_a_plug_in_that_draws_from_global_generators_is_repeatable(tmp_path):
    assert tables(tiny(tmp_path / "a", aggregator=Noisy)[0]) == tables(tiny(tmp_path / "b", aggregator=Noisy)[0])


class WrongUpdate(Aggregator):
    def aggregate(self, reports):
        return reports.updates


class KeepsAnObject(Noisy):
    def state_dict(self):
        return {"history": np.zeros(3)}


class WrongRows(Attack):
    def poison_updates(self, knowledge):
        return knowledge.own.updates[0]


class WrongLabels(Attack):
    def poison_data(self, samples, party, scene):
        return samples.x, samples.y + 10


class Raises(Attack):
    def report_sizes(self, knowledge):
        return {}["size"]


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ({"aggregator": WrongUpdate}, r"WrongUpdate\.aggregate.*shape"),
        ({"aggregator": KeepsAnObject}, "KeepsAnObject.*numpy"),
        ({"attack": WrongRows}, r"WrongRows\.poison_updates must return a tensor of shape \(2, 6370\)"),
        ({"attack": WrongLabels}, r"WrongLabels\.poison_data returned labels outside 0 to 9"),
        ({"attack": Raises}, r"Raises\.report_sizes raised KeyError.*test_plugins\.py"),
    ],
)
def test_a_faulty_plug_in_is_named(tmp_path, part, words):
    with pytest.raises(RunsFailed, match=words):
        tiny(tmp_path, attackers_per_round=2, **part)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import absent\n", "importing broken raised ModuleNotFoundError"),
        ("def (:\n", "importing broken raised SyntaxError"),
        ("class Nett: ...\n", "did you mean 'Nett'"),
        ("import torch\nclass Net(torch.nn.Flatten): ...\n", "broken.Net must return logits of shape (2, 10)"),
    ],
)
def test_a_broken_model_file_is_refused_before_training(cli, folder, source, words):
    (folder / "broken.py").write_text(source)
    status, _, err = cli("fit", "--model", "broken.Net")
    assert status != 0
    assert words in err and err.count("\n") == 1
    assert not (folder / "runs").exists()
