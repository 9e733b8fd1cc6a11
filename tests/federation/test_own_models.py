"""Models as users write them: odd buffers, frozen parts, several outputs, token ids and factories."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from lightning import LightningModule
from torch import nn
from torch.nn.utils import prune

from fedqv import Attack, fit
from fedqv.core.errors import ConfigError, FedQVError
from fedqv.federation.callbacks.checkpoints import read_checkpoint
from tests.helpers import TINY, tables, tiny

ENGINES = ["lightning", "traced"]
CONSTANTS = {
    "mask": torch.tensor([0.0, -torch.inf]),
    "large": torch.tensor([torch.finfo(torch.float32).min, torch.nan]),
    "phase": torch.tensor([0.6 + 0.8j, -1j]),
    "precise": torch.tensor([1 / 3, 1e-60], dtype=torch.float64),
    "third": torch.tensor([1 / 3, 0.1]),
    "flags": torch.tensor([True, False]),
}


def saved(run):
    return {name.removeprefix("model."): v for name, v in read_checkpoint(run.path / "last.ckpt")["state_dict"].items()}


class Plain(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Flatten(), nn.Linear(784, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 10))


class WithConstants(Plain):
    def __init__(self):
        super().__init__()
        for name, value in CONSTANTS.items():
            self.register_buffer(name, value.clone())
        self.register_buffer("edges", torch.eye(3).to_sparse(), persistent=False)


@pytest.mark.parametrize("rule", ["FedAvg", "Median", "NNM"])
def test_constant_buffers_come_through_untouched(tmp_path, rule):
    common = {"aggregator": rule, "engine": "lightning", "local.drop_last": True}
    [run], [plain] = (tiny(tmp_path, model=model, **common) for model in (WithConstants, Plain))
    assert tables(run) == tables(plain)
    for name, value in CONSTANTS.items():
        torch.testing.assert_close(saved(run)[name], value, rtol=0, atol=0, equal_nan=True)


class FrozenFront(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(1, 2, 5, stride=3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(128, 10))
        self[1].eval().requires_grad_(False)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_part_set_to_eval_keeps_its_statistics(tmp_path, engine):
    [run] = tiny(tmp_path, model=FrozenFront, engine=engine)
    assert saved(run)["1.running_var"].tolist() == [1, 1] and saved(run)["1.running_mean"].tolist() == [0, 0]
    assert run.metrics["acc"].iloc[-1] > 30


def test_a_model_that_is_all_in_eval_mode_is_trained_in_training_mode(tmp_path):
    [run] = tiny(tmp_path, model=Plain().eval(), **{"local.drop_last": True})
    assert saved(run)["2.running_mean"].any()


class Lit(LightningModule):
    steps = []  # noqa: RUF012

    def __init__(self, monitor: str | None = None):
        super().__init__()
        self.net, self.monitor = nn.Linear(784, 10), monitor

    def forward(self, x):
        return self.net(x.flatten(1))

    def training_step(self, batch, batch_idx):
        Lit.steps.append((self.current_epoch, batch_idx, self.global_step))
        self.log("loss", loss := F.cross_entropy(self(batch[0]), batch[1]))
        return loss

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.05)
        plateau = {"scheduler": torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer), "monitor": self.monitor}
        return {"optimizer": optimizer, "lr_scheduler": plateau} if self.monitor else optimizer


def test_global_step_counts_each_partys_own_steps(tmp_path):
    Lit.steps.clear()
    fit(TINY | {"local": {"epochs": 2, "batch_size": 30}}, out=tmp_path, model=Lit, **{"data.partition": "iid"})
    assert Lit.steps[-4 * 15 :] == [(0, 0, 0), (0, 1, 1), (1, 0, 2), (1, 1, 3)] * 15


@pytest.mark.filterwarnings("ignore:local.lr has no effect")
def test_a_plateau_scheduler_works_on_what_training_logs_and_is_refused_otherwise(tmp_path):
    with pytest.raises(ConfigError, match=r"val_loss.*no validation set"):
        tiny(tmp_path, model=Lit("val_loss"))
    assert not list(tmp_path.iterdir())
    assert tiny(tmp_path, model=Lit("loss"))[0].status == "finished"


class Auxiliary(nn.Module):
    def __init__(self, form: str = "plain"):
        super().__init__()
        self.net, self.form = nn.Linear(784, 10), form

    def forward(self, x):
        logits = self.net(x.flatten(1))
        if self.form == "dict":
            return {"hidden": x, "logits": logits}
        return (logits, 2 * logits) if self.form == "tuple" and self.training else logits


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("form", ["tuple", "dict"])
def test_only_the_main_output_is_trained(tmp_path, form, engine):
    choices = ({"class_path": Auxiliary, "init_args": {"form": each}} for each in (form, "plain"))
    [run], [plain] = (tiny(tmp_path, model=model, engine=engine) for model in choices)
    assert tables(run) == tables(plain)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_instances_with_weight_norm_and_pruning(tmp_path):
    torch.manual_seed(0)
    first, last = nn.utils.weight_norm(nn.Linear(784, 16)), prune.l1_unstructured(nn.Linear(16, 10), "weight", 0.5)
    [run] = tiny(tmp_path, model=nn.Sequential(nn.Flatten(), first, nn.ReLU(), last))
    assert saved(run)["3.weight_mask"].equal(last.weight_mask)
    assert not saved(run)["1.weight_g"].equal(first.weight_g)


def test_a_factory_is_given_the_number_of_classes(cli, folder, tiny_yaml):
    np.savez("rgb.npz", x=np.random.default_rng(0).integers(0, 256, (40, 3, 8, 8), dtype=np.uint8), y=np.arange(40) % 4)
    flags = "--data.name rgb.npz --data.parties 3 --data.partition iid --per_round 3 --rounds 1 --engine lightning"
    status, _, err = cli("fit", "--config", tiny_yaml, *flags.split(), "--model", "torchvision.models.mnasnet0_5")
    assert status == 0, err
    [run] = (folder / "runs").glob("rgb*")
    assert read_checkpoint(run / "last.ckpt")["state_dict"]["model.classifier.1.bias"].shape == (4,)
    assert "--trust" in cli("test", run)[2]
    assert cli("test", run, "--trust")[0] == 0
    assert "must return a torch.nn.Module" in cli("fit", "--model", "tempfile.gettempdir")[2]


class Words(nn.Module):
    seen = set()  # noqa: RUF012

    def __init__(self, words: int = 50):
        super().__init__()
        self.bag = nn.EmbeddingBag(words, 2, _weight=torch.zeros(words, 2))

    def forward(self, ids):
        Words.seen |= set(ids.flatten().tolist())
        return 10 * self.bag(ids)


@pytest.fixture
def ids_file(tmp_path):
    y = np.arange(400) % 2
    np.savez(tmp_path / "ids.npz", x=np.random.default_rng(0).integers(0, 25, (400, 6)) + 25 * y[:, None], y=y)
    return {"data.name": tmp_path / "ids.npz", "data.parties": 5, "data.partition": "iid"}


def test_token_ids_reach_the_model_as_they_are(tmp_path, ids_file):
    [run] = tiny(tmp_path, model=Words, aggregator="FedAvg", rounds=10, **ids_file)
    assert Words.seen == set(range(50))
    assert run.metrics["acc"].iloc[-1] > 90


def test_an_id_beyond_the_embedding_is_refused_before_training(tmp_path, ids_file):
    with pytest.raises(FedQVError, match="Words"):
        tiny(tmp_path / "runs", model=Words(words=49), **ids_file)
    assert not (tmp_path / "runs").exists()


class Brightens(Attack):
    def poison_data(self, samples, party, scene):
        return samples._replace(x=100 * samples.x)


def test_one_attacker_cannot_wreck_the_statistics_of_a_robust_rule(tmp_path):
    attack = {"attack": Brightens, "attackers_per_round": 1, "per_round": 10, "local.drop_last": True}
    rules = ["FedAvg", "Median", "TrimmedMean", "MultiKrum", "AuditedFedQV"]
    runs = tiny(tmp_path, model=Plain, grid={"aggregator": rules}, **attack)
    variances = [float(saved(run)["2.running_var"].max()) for run in runs]
    assert variances[0] > 100 and max(variances[1:]) < 5


def test_the_text_example_learns(folder):
    shutil.copytree(Path(__file__).parents[2] / "examples" / "text", folder, dirs_exist_ok=True)
    runpy.run_path("prepare.py", run_name="__main__")
    [run] = fit("text.yaml", attack="NoAttack", aggregator="FedAvg", rounds=8, wandb={"mode": "disabled"})
    commonest = np.unique(np.load("lines.npz")["y"], return_counts=True)[1].max() / len(np.load("lines.npz")["y"])
    assert run.metrics["acc"].iloc[-1] > 100 * commonest + 15
