"""A stored run opens with the reading of its files, and the model, that it was trained with."""

import json
import shutil
from pathlib import Path

import pytest

from fedqv.data import DataSettings, load_dataset
from fedqv.experiments.store import find_runs
from tests.data.helpers import refused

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
