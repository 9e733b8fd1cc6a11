"""Starting from a run, lengthening it, exporting it, and measuring more."""

import json
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from sklearn.metrics import f1_score, recall_score, roc_auc_score
from torchvision.models import resnet18

from fedqv import Aggregator, fit
from fedqv.core.errors import ConfigError
from fedqv.data import DataSettings, FederatedData
from fedqv.experiments.launch import plan_runs
from fedqv.experiments.store import Run
from fedqv.models import MLP
from tests.federation.test_own_models import Lit
from tests.helpers import TINY, tiny
from tests.reporting.folders import Folder


class Idle(Aggregator):
    def aggregate(self, reports):
        return torch.zeros_like(reports.global_model)


def logits_on_the_test_set(run):
    x, y = FederatedData(DataSettings(), 0).test
    inputs = run.inputs()
    with torch.no_grad():
        return run.model()((x - inputs["mean"][0]) / inputs["std"][0]), y


@pytest.mark.parametrize("engine", ["fused", "traced", "lightning"])
def test_a_run_starts_from_anothers_model(tmp_path, engine):
    settings = TINY | {"model": "cnn", "engine": engine, "out": str(tmp_path), "rounds": 1}
    [first] = fit(settings, aggregator="FedAvg", **{"local.epochs": 3})
    [second] = fit(settings, init_from=first.path, seed=1, aggregator=Idle)
    assert second.metrics["loss"].item() == first.metrics["loss"].item()


def test_the_name_follows_the_weights_and_not_their_path(cli, folder):
    first, other = tiny("runs", grid={"seed": [0, 1]})
    assert cli("export", first.path, "model.pt")[0] == 0
    sources = first.path, first.path / "last.ckpt", "model.pt", other.path
    names = [tiny("runs", rounds=1, init_from=source)[0].path.name for source in sources]
    assert names[0] == names[1] == names[2] != names[3]


@pytest.mark.parametrize(
    "rename", ["module.{}", "_orig_mod.module.{}", "backbone.{}", "model.module.{}"], ids=lambda text: text[:-3]
)
def test_weights_saved_from_inside_a_wrapper_are_the_same_weights(tmp_path, rename):
    weights = MLP((1, 28, 28), 10, width=8, depth=1).state_dict()
    torch.save(weights, tmp_path / "bare.pt")
    torch.save({rename.format(name): value for name, value in weights.items()}, tmp_path / "wrapped.pt")
    [bare], [wrapped] = (plan_runs([TINY], {"init_from": tmp_path / name}) for name in ("bare.pt", "wrapped.pt"))
    assert wrapped.name == bare.name
    assert all(wrapped.weights[name].equal(value) for name, value in weights.items())


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda table: table[["b", "a", "ward", "label"]],
            "other columns: number 1 was 'a' and is now 'b', as their order",
        ),
        (lambda table: table.rename(columns={"b": "c"}), "other columns: number 2 was 'b' and is now 'c';"),
        (lambda table: table.replace("north", "west"), "number 3 is a category of 'ward' in both, but not the same"),
        (lambda table: table.replace("cat", "fox"), "other classes: number 1 was 'cat' and is now 'dog'"),
    ],
)
def test_a_run_on_other_columns_or_classes_is_no_start(folder, recorded, change, words):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["a", "b"])
    table = table.assign(ward=["north", "south"] * 50, label=["cat"] * 50 + ["dog"] * 50)
    for name, each in {"first": table, "more": table.assign(a=table["a"] + 1), "other": change(table)[1:]}.items():
        each.to_csv(f"{name}.csv", index=False)
    settings = {"data.parties": 5, "data.partition": "iid", "rounds": 1, "aggregator": "FedAvg"}
    [first] = tiny("runs", **settings, **{"data.name": "first.csv"})
    assert "north" not in json.dumps(first.manifest)
    if recorded:
        Path("first.csv").unlink()
    else:
        (first.path / "manifest.json").write_text(json.dumps(first.manifest | {"inputs": None}))
    plan_runs([TINY, settings], {"data.name": "more.csv", "init_from": first.path})
    plan_runs([TINY, settings], {"data.name": "other.csv", "init_from": first.path / "last.ckpt"})
    with pytest.raises(ConfigError, match=words):
        plan_runs([TINY, settings], {"data.name": "other.csv", "init_from": first.path})


def test_a_report_keeps_runs_together_whose_files_have_moved(folder, monkeypatch):
    (folder / "old").mkdir()
    x = np.random.default_rng(0).normal(size=(100, 2))
    np.savez(folder / "old/set.npz", x=x, y=x[:, 0] > 0)
    torch.save(MLP((2,), 2, width=8, depth=1).state_dict(), folder / "old/start.pt")
    settings = {"data": {"name": "set.npz", "parties": 5, "partition": "iid"}, "init_from": "start.pt", "rounds": 1}
    monkeypatch.chdir(folder / "old")
    tiny("runs", **settings)
    monkeypatch.chdir(folder)
    monkeypatch.chdir((folder / "old").rename(folder / "new"))
    tiny("runs", seed=1, **settings)
    torch.save(MLP((2,), 2, width=8, depth=1).state_dict(), "start.pt")
    tiny("runs", seed=2, **settings)
    sheets = Folder(Path("runs")).layout().sheets
    assert sorted([run.seed for run in cell] for sheet in sheets for cell in sheet.cells.values()) == [[0, 1], [2]]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: None, "does not exist"),
        (Path.mkdir, "not the folder of a finished run"),
        (lambda path: path.write_text("weights"), "is damaged"),
        (lambda path: torch.save(torch.nn.Linear(2, 2), path), "holds more than tensors"),
        (lambda path: torch.save([1], path), "is no state dict"),
        (lambda path: torch.save(torch.nn.Linear(2, 2).state_dict(), path), "do not fit MLP: Missing key"),
    ],
)
def test_weights_that_cannot_serve_are_refused(tmp_path, make, words):
    make(tmp_path / "start")
    with pytest.raises(ConfigError, match=words):
        tiny(tmp_path / "runs", init_from=tmp_path / "start")


def test_the_model_with_its_inputs_gives_the_runs_accuracy(tmp_path):
    [run] = tiny(tmp_path)
    logits, y = logits_on_the_test_set(run)
    assert 100 * (logits.argmax(dim=1) == y).double().mean() == pytest.approx(run.metrics["acc"].iloc[-1])


def test_an_exported_resnet_loads_into_torchvisions(cli, folder):
    np.savez("rgb.npz", x=np.random.default_rng(0).integers(0, 256, (40, 3, 8, 8), dtype=np.uint8), y=np.arange(40) % 4)
    data = {"name": "rgb.npz", "parties": 2, "partition": "iid"}
    settings = {"model": "resnet18", "data": data, "per_round": 2, "rounds": 1, "engine": "lightning"}
    [run] = tiny("runs", aggregator="FedAvg", **settings)
    assert cli("export", run.path, "net.pt")[0] == 0
    resnet18(num_classes=4).load_state_dict(torch.load("net.pt"))
    assert json.loads(Path("net.pt.json").read_text())["mean"] == pytest.approx([0.5] * 3, abs=0.03)
    assert cli("fit", "--config", run.path / "config.yaml", "--init_from", "net.pt", "--dry_run")[0] == 0
    assert "belongs to a run" in cli("export", run.path, run.path / "last.ckpt")[2]


def test_a_run_keeps_its_code_and_a_repeat_says_when_that_differs(cli, folder, tiny_yaml):
    source = "from fedqv import Aggregator\nfrom knobs import STEP\nclass Rule(Aggregator):\n"
    source += "    def aggregate(self, reports):\n        return STEP * reports.updates[0]\n"
    (folder / "mine.py").write_text(source)
    (folder / "knobs.py").write_text("STEP = 1\n")
    cli("fit", "--config", tiny_yaml, "--aggregator", "mine.Rule")
    [config] = folder.glob("runs/*/config.yaml")
    assert "no repeat" not in cli("fit", "--config", config)[2]
    (folder / "knobs.py").write_text("STEP = 0.5\n")
    assert "its aggregator differed" in cli("fit", "--config", config)[2]
    kept = {file.name: file.read_text() for file in config.parent.glob("source/*")}
    assert kept == {"mine.py": source, "knobs.py": "STEP = 1\n"}


def test_callbacks_are_appended(cli, folder):
    Path("a.yaml").write_text("trainer: {callbacks: {class_path: EarlyStopping, init_args: {monitor: loss}}}")
    Path("b.yaml").write_text("trainer: {callbacks+: [Timer]}")
    flags = "--config a.yaml --config b.yaml --trainer.callbacks+=EarlyStopping --trainer.callbacks.monitor acc"
    listed = yaml.safe_load(cli("fit", *flags.split(), "--print_config")[1])["trainer"]["callbacks"]
    found = [(entry["class_path"], entry["init_args"].get("monitor")) for entry in listed]
    assert found == [("EarlyStopping", "loss"), ("Timer", None), ("EarlyStopping", "acc")]
    assert "can be appended to" in cli("fit", "--attackers+=3")[2]


def test_more_metrics_agree_with_scikit_learn_and_reach_the_report(cli, folder):
    per_class = {"class_path": "MulticlassAccuracy", "init_args": {"average": "none"}}
    [run] = tiny("runs", metrics=["MulticlassF1Score", per_class, "torchmetrics.AUROC"])
    (logits, y), last = logits_on_the_test_set(run), run.metrics.iloc[-1]
    assert last["f1_score"] == pytest.approx(f1_score(y, logits.argmax(dim=1), average="macro"), abs=1e-6)
    assert last.filter(like="accuracy_").tolist() == pytest.approx(recall_score(y, logits.argmax(dim=1), average=None))
    assert last["auroc"] == pytest.approx(roc_auc_score(y, logits.softmax(dim=1), multi_class="ovr"), abs=1e-5)
    assert "sample: f1_score, last round" in cli("report", "runs")[1]
    assert json.loads(cli("test", run.path)[1])["auroc"] == pytest.approx(last["auroc"])
    assert "must give a number" in cli("fit", "--metrics", "MulticlassConfusionMatrix", "--dry_run")[2]


@pytest.mark.filterwarnings("ignore:local.lr has no effect")
def test_what_a_lightning_module_logs_becomes_a_column(tmp_path):
    [run] = tiny(tmp_path, model=Lit, **{"local.batch_size": 10_000})
    assert run.metrics["local_loss"].tolist() == pytest.approx(run.metrics["train_loss"].tolist())


def test_the_notebook_runs(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[2] / "examples" / "tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert [Run(path).status for path in tmp_path.glob("runs/tour/*seed*")] == ["finished"] * 4
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", []))
