"""W&B's own client against the stand-in. The client keeps its host for a process's life, so each command gets one."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import yaml

from fedqv.experiments.store.run import find_runs
from tests.helpers import TINY
from tests.tracking.server import Server

CALLBACKS = """
import psutil
from lightning import Callback

class Logs(Callback):
    def on_train_epoch_end(self, trainer, pl_module):
        pl_module.log("twice", 2.0 * (trainer.current_epoch + 1))
        trainer.logger.experiment.log({"direct": 1})

class FailsOnce(Callback):
    def on_train_epoch_start(self, trainer, pl_module):
        if trainer.current_epoch == 2 and trainer.ckpt_path is None:
            raise RuntimeError("power cut")

class EndsItsService(Callback):
    def on_train_epoch_end(self, trainer, pl_module):
        if (trainer.current_epoch, pl_module.settings.seed) == (0, 0):
            [service] = [child for child in psutil.Process().children() if "wandb" in child.name()]
            service.kill()
"""


@pytest.fixture
def server(folder, monkeypatch):
    server = Server()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.delenv("WANDB_SERVICE", raising=False)  # Another test may have started one.
    monkeypatch.setenv("WANDB_BASE_URL", server.url)
    monkeypatch.setenv("WANDB_API_KEY", "k" * 40)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for name in "NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR":
        monkeypatch.setenv(name, str(folder / name.lower()))
    (folder / "mine.py").write_text(CALLBACKS)
    (folder / "study.yaml").write_text(yaml.safe_dump(TINY | {"wandb": {"mode": "auto"}}))
    yield server
    server.shutdown()
    server.server_close()


def command(*words, module="fedqv", status=0):
    done = subprocess.run([sys.executable, "-m", module, *words], capture_output=True, text=True, timeout=200)
    assert done.returncode == status, done.stderr
    return done


def test_a_grid_and_its_dashboard(server):
    grid = ["--config", "study.yaml", "--grid.attack", "[NoAttack, Backdoor]", "--grid.aggregator", "[FedAvg, Median]"]
    command("fit", *grid)
    runs = {run.path.name: run for run in find_runs(Path("runs"))}
    assert len(server.runs) == 4
    for stored in server.runs.values():
        run = runs[stored.fields["displayName"]]
        line, panel = (run.config[part]["class_path"] for part in ("aggregator", "attack"))
        assert (stored.config["line"], stored.fields["groupName"], stored.exit_code) == (line, "study", 0)
        assert stored.column("acc") == stored.column(f"acc/{panel}") == run.metrics["acc"].tolist()
        assert stored.summary["acc_last10"] == pytest.approx(run.metrics["acc"].mean())
        maps = [content[:4] for name, content in stored.files.items() if "vote_map" in name]
        assert maps == [b"\x89PNG"] * (line == "FedAvg")

    address = command("dashboard", *grid).stdout.strip()
    assert address.startswith(f"{server.url}/lab/fedqv?nw=")
    [view] = server.views
    section = json.loads(view["spec"])["section"]
    panels = [panel["config"] for each in section["panelBankConfig"]["sections"] for panel in each["panels"]]
    curves = [panel for panel in panels if panel.get("xAxis") == "round"]
    logged = {key for stored in server.runs.values() for row in stored.history for key in row if "/" in key}
    assert {key for panel in curves for key in panel["metrics"]} == logged
    assert {(panel["groupBy"], panel["groupArea"]) for panel in curves} == {("line.value", "stderr")}
    assert '"study"' in json.dumps(section["runSets"][0]["filters"])
    assert all(f"{run.metrics['acc'].iloc[-1]:.2f}" in view["spec"] for run in runs.values())


def test_a_resumed_run_with_a_logger_of_ones_own_is_one_whole_run(server):
    flags = ["--trainer.callbacks+=mine.Logs", "--trainer.callbacks+=mine.FailsOnce", "--trainer.logger+=WandbLogger"]
    flags += ["--trainer.logger.project", "theirs", "--config", "study.yaml"]
    command("fit", *flags, status=1)
    [stored] = server.runs.values()
    assert stored.exit_code == 1
    command("fit", *flags)
    assert (len(server.runs), stored.fields["project"], stored.exit_code) == (1, "theirs", 0)
    assert [(row["round"], row["twice"]) for row in stored.history if "acc" in row] == [(1, 2), (2, 4), (3, 6)]
    assert len(stored.column("direct")) >= 3


def test_a_service_that_dies_costs_only_its_own_curves(server):
    done = command("fit", "--config", "study.yaml", "--trainer.callbacks+=mine.EndsItsService", "--grid.seed", "[0, 1]")
    assert [run.status for run in find_runs(Path("runs"))] == ["finished"] * 2
    assert done.stderr.count("W&B stopped logging") == 1
    assert [run.column("round") for run in server.runs.values() if run.config["seed"] == 1] == [[1, 2, 3]]


def test_the_shipped_sweep_logs_each_trial_even_a_repeated_one(server):
    sweep = yaml.safe_load((Path(__file__).parents[2] / "examples" / "sweep.yaml").read_text(encoding="utf-8"))
    sweep["command"].insert(-1, "--config=study.yaml")
    values = dict(zip(sweep["parameters"], (20, 0.1), strict=True)) | {"attackers": None}
    arguments = {key: {"value": value} for key, value in values.items()}
    server.sweep = yaml.safe_dump(sweep)
    server.trials = [{"type": "run", "run_id": id, "program": "fedqv", "args": arguments} for id in ("one", "two")]
    command("agent", "--count", "2", "lab/fedqv/sweep", module="wandb")

    runs = find_runs(Path("runs"))
    expected = sum(run.metrics["val_acc"].mean() for run in runs) / 2
    assert (len(runs), list(server.runs)) == (2, ["one", "two"])
    for trial in server.runs.values():
        assert (trial.fields["sweep"], trial.config["aggregator.theta"], trial.exit_code) == ("sweep", 0.1, 0)
        assert trial.summary[sweep["metric"]["name"]] == pytest.approx(expected)
