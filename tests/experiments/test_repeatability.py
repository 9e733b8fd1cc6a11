import signal
from pathlib import Path

import pytest
import torch
import yaml

from fedqv import fit
from tests.helpers import TINY, start_cli, tables, tiny, wait_until

GRID = {"aggregator": ["FedAvg", "FedQV"], "attack": ["Neurotoxin", "TrimAttack"]}

# Holds a run at the start of round 4 for as long as the file `hold` exists.
HOLD = """
import time
from pathlib import Path
from lightning import Callback

class Hold(Callback):
    def on_train_epoch_start(self, trainer, pl_module):
        while trainer.current_epoch == 3 and Path("hold").exists():
            Path("held").touch()
            time.sleep(0.01)
"""


@pytest.mark.parametrize("engine", ["fused", "lightning", "traced"])
def test_the_same_bits_twice_alone_in_a_grid_and_with_two_workers(tmp_path, engine):
    common = {"model": "cnn", "engine": engine, "rounds": 2}
    serial = tiny(tmp_path / "serial", grid=GRID, **common)
    parallel = tiny(tmp_path / "parallel", grid=GRID, workers=2, **common)
    assert [tables(run) for run in serial] == [tables(run) for run in parallel]
    assert len({tables(run)[0] for run in serial}) == 4
    for workers in (1, 2):
        torch.manual_seed(workers)
        [alone] = tiny(tmp_path / f"alone{workers}", attack="TrimAttack", workers=workers, **common)
        assert (alone.path.name, tables(alone)) == (serial[3].path.name, tables(serial[3]))


def test_a_runs_config_repeats_it(tmp_path):
    [run] = tiny(tmp_path / "first", attack="Backdoor", **{"aggregator.defence": "TrimmedMean", "attack.target": 2})
    [again] = fit(run.path / "config.yaml", out=tmp_path / "second")
    assert (again.path.name, tables(again)) == (run.path.name, tables(run))


def test_a_run_leaves_the_callers_random_state_alone(tmp_path):
    before = torch.get_rng_state()
    tiny(tmp_path, rounds=1)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("stop", "status", "more"),
    [
        (signal.SIGKILL, -9, {"model": "cnn"}),
        (signal.SIGTERM, 143, {"model": "tests.local.test_devices.WithBatchNorm", "engine": "traced"}),
        (signal.SIGINT, 130, {"grid": {"seed": [0, 1]}, "workers": 2}),
    ],
)
def test_a_stopped_command_resumes_to_the_same_bits(cli, folder, monkeypatch, stop, status, more):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    (folder / "hold.py").write_text(HOLD)
    config = TINY | {"rounds": 6, "attack": "Neurotoxin", "trainer": {"callbacks": ["hold.Hold"]}} | more
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    (folder / "hold").touch()
    process = start_cli("fit", "--config", "config.yaml")
    try:
        wait_until((folder / "held").exists, process)
        process.send_signal(stop)
        _, err = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == status
    assert "Traceback" not in err
    assert not list(folder.glob("runs/*/manifest.json"))

    (folder / "hold").unlink()
    status, _, err = cli("fit", "--config", "config.yaml")
    assert status == 0
    assert "resuming after round" in err
    assert [tables(run) for run in fit(config)] == [tables(run) for run in fit(config, out="straight")]


def test_auto_keeps_a_run_on_the_engine_that_it_began_with(tmp_path):
    [earlier] = tiny(tmp_path, engine="lightning")
    (earlier.path / "manifest.json").unlink()
    resumed, new = tiny(tmp_path, grid={"seed": [0, 1]})
    assert resumed.path == earlier.path
    assert [run.manifest["engine"] for run in (resumed, new)] == ["lightning", "traced"]
