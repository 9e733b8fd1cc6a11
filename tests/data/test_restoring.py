"""A stored run opens with the reading of its files, and the model, that it was trained with."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

from fedqv.data import DataSettings, load_dataset
from fedqv.experiments.store.run import Run, find_runs
from tests.data.helpers import refused
from tests.helpers import tiny

STORED = Path(__file__).parent / "second_reading"


@pytest.mark.parametrize("name", ["arrays.npz", "signs", "pets", "headless.csv", "typo.parquet"])
def test_a_run_of_the_second_release_evaluates_on_files_that_are_now_read_differently(cli, folder, name):
    shutil.copytree(STORED, folder, dirs_exist_ok=True)
    [run] = (run for run in find_runs(folder / "made") if run.config["data"]["name"] == name)
    today = DataSettings(name, label_column=run.config["data"]["label_column"])

    def assert_is_read_differently():
        if "." in name and name != "arrays.npz":
            refused(name, load_dataset, today)
        else:
            assert load_dataset(today).checksum != run.manifest["data_checksum"]

    assert_is_read_differently()
    status, out, err = cli("test", run.path)
    assert status == 0, err
    assert json.loads(out)["loss"] == pytest.approx(run.metrics["loss"].iloc[-1], rel=1e-5)
    assert_is_read_differently()  # Neither reading's cache stands in for the other's.


def linear(classes=10):
    return nn.Sequential(nn.Flatten(), nn.Linear(784, classes))


@pytest.mark.parametrize("model", [linear, lambda: linear(), linear()], ids=["function", "lambda", "instance"])
def test_the_run_that_fit_returns_rebuilds_the_model_that_it_was_given(folder, model):
    [run] = tiny(folder, model=model, rounds=1, engine="lightning")
    saved = torch.load(run.path / "last.ckpt")["state_dict"]
    assert run.model()[1].weight.equal(saved["model.1.weight"])
    assert run.inputs()["shape"] == [1, 28, 28]
    assert pickle.loads(pickle.dumps(run)) == run


def test_a_folder_alone_needs_trust_and_is_told_how_to_give_it(cli, folder):
    [run] = tiny(folder, model=linear, rounds=1, engine="lightning")
    refused("would call…linear; if you trust it, pass trust=True", Run(run.path).model)
    assert Run(run.path).model(trust=True)[1].weight.equal(run.model()[1].weight)
    assert "add --trust" in cli("export", run.path, "model.pt")[2]


def test_a_returned_run_never_calls_what_its_folder_names(folder):
    [run] = tiny(folder, model=linear, rounds=1, engine="lightning")
    (folder / "theirs.py").write_text("open('ran', 'w').close()\n")
    config = run.path / "config.yaml"
    config.write_text(config.read_text().replace(f"{__name__}.linear", "theirs.net"))
    assert "theirs.net" in config.read_text()
    run.model()
    assert not Path("ran").exists()
