"""The run folders that earlier releases wrote open whole."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from fedqv import fit
from fedqv.experiments.store.run import Run, find_runs
from tests.helpers import tables

HERE = Path(__file__).parent
# format_1 is from before the first release.
WRITERS = ["format_1", "releases/5e2a740", "releases/4e5a725"]


def copy_of(stored, folder):
    shutil.copytree(HERE / stored, folder / "runs")
    [run] = find_runs(folder / "runs")
    return run


def assert_evaluates_as_recorded(cli, run):
    status, out, err = cli("test", run.path)
    assert status == 0, err
    assert json.loads(out)["loss"] == pytest.approx(run.metrics["loss"].iloc[-1], rel=1e-5)


@pytest.mark.parametrize("stored", [*(f"{writer}/finished" for writer in WRITERS), "releases/4e5a725/stacked"])
def test_a_finished_run_gives_its_tables_and_its_model(cli, folder, stored):
    run = copy_of(stored, folder)
    assert (run.status, len(run.metrics), len(run.votes), run.axes) == ("finished", 4, 20, {})
    assert_evaluates_as_recorded(cli, run)
    saved = torch.load(run.path / "last.ckpt")["state_dict"]
    assert all(weights.equal(saved[f"model.{name}"]) for name, weights in run.model().state_dict().items())


@pytest.mark.parametrize("writer", WRITERS)
def test_a_finished_run_is_found_by_its_config_and_reported(cli, folder, writer):
    run = copy_of(f"{writer}/finished", folder)
    stored = tables(run)
    assert [(found.path.name, tables(found)) for found in fit(run.path / "config.yaml")] == [(run.path.name, stored)]
    assert cli("report", "runs")[0] == 0
    assert f"{run.metrics['acc'].iloc[-1]:.1f}" in (folder / "runs/report.html").read_text()


@pytest.mark.parametrize("writer", WRITERS)
def test_an_interrupted_run_resumes_to_the_numbers_of_the_finished_one(cli, folder, writer):
    run = copy_of(f"{writer}/interrupted", folder)
    status, _, err = cli("fit", "--config", run.path / "config.yaml")
    assert status == 0
    assert "resuming after round 1" in err
    expected = Run(HERE / writer / "finished" / run.path.name)
    assert run.metrics["loss"].tolist() == pytest.approx(expected.metrics["loss"].tolist(), rel=1e-4)
    assert run.votes["budget"].tolist() == pytest.approx(expected.votes["budget"].tolist(), abs=1e-2)


@pytest.mark.parametrize("name", ["patients.csv", "scans"])
def test_a_version_1_run_still_evaluates_on_files_that_are_now_read_differently(cli, folder, name):
    shutil.copytree(HERE / "format_1_own_data", folder, dirs_exist_ok=True)
    [run] = (run for run in find_runs(folder / "made") if run.config["data"]["name"] == name)
    assert_evaluates_as_recorded(cli, run)
