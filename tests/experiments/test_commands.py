import json
import subprocess
import sys

import pytest

from fedqv.aggregators import AGGREGATORS
from fedqv.attacks import ATTACKS
from tests.helpers import tiny


def test_help_does_not_import_torch():
    code = "import sys; from fedqv.cli import main; main(['--help']); sys.exit('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert all(command in done.stdout for command in ("fit", "report", "test", "list"))


def test_fit_help_lists_the_settings(cli):
    status, out, _ = cli("fit", "--help")
    assert status == 0
    assert all(flag in out for flag in ("--local.lr", "--data.alpha", "--aggregator", "--wandb.mode", "--dry_run"))


def test_list_has_a_line_for_everything(cli):
    lines = {words[0]: words[1:] for words in map(str.split, cli("list")[1].splitlines()) if words}
    assert all(lines[name] for name in [*AGGREGATORS, *ATTACKS, "cnn", "resnet18", "femnist", "sample"])
    assert "theta=0.2" in cli("list", "--arguments")[1]


def test_a_run_stores_its_grids_axes_in_order(tmp_path):
    pace = {"slow": {"local.lr": 0.01}, "fast": {"local.lr": 0.1, "local.momentum": 0.9}}
    slow, fast = tiny(tmp_path, rounds=1, engine="lightning", grid={"seed": [3], "pace": pace})
    assert list(slow.axes.items()) == [("seed", ["seed"]), ("pace", ["local.lr"])]
    assert sorted(fast.axes["pace"]) == ["local.lr", "local.momentum"]


def test_a_dry_run_prints_a_line_for_each_run_and_writes_nothing(cli, folder):
    status, out, _ = cli("fit", "--grid.seed", "[0, 1, 2]", "--dry_run")
    assert status == 0
    assert [line.split("-")[3] for line in out.splitlines()] == ["seed0", "seed1", "seed2"]
    assert not list(folder.iterdir())


def test_shards_are_disjoint_and_complete(cli):
    command = ["fit", "--grid.seed", "[0, 1, 2, 3, 4]", "--dry_run"]
    shards = [cli(*command, "--shard", f"{number}/3")[1].splitlines() for number in (1, 2, 3)]
    assert list(map(len, shards)) == [2, 2, 1]
    assert sorted(line for shard in shards for line in shard) == cli(*command)[1].splitlines()
    assert cli("fit", "--shard", "2/2")[0] == 0


def test_the_summary_is_the_mean_and_standard_error_over_seeds(cli, tiny_yaml):
    _, out, err = cli("fit", "--config", tiny_yaml, "--grid.seed", "[0, 1]")
    first, second = (run.metrics["acc"].iloc[-1] for run in tiny("runs", grid={"seed": [0, 1]}))
    assert f"{(first + second) / 2:.2f} ± {abs(first - second) / 2:.2f}" in out
    assert "traced engine on cpu: the model's step is known to be the same for every batch" in err


@pytest.mark.parametrize("model", ["cnn", "mlp"])
def test_a_saved_model_evaluates_to_its_last_row(cli, model):
    [run] = tiny("runs", attack="Backdoor", model=model)
    measured = json.loads(cli("test", run.path)[1])
    assert measured == {name: run.metrics[name].iloc[-1] for name in measured}
    assert {"round", "acc", "asr", "loss"} <= set(measured)
    assert "holds no config.yaml" in cli("test", "runs")[2]


@pytest.mark.full_data
def test_table_1_runs_on_mnist(cli, request):
    table = request.config.rootpath / "reproduce/table1_mnist.yaml"
    flags = ["--rounds", 1, "--seed", 0, "--attack", "Backdoor", "--wandb.mode", "disabled"]
    status, out, _ = cli("fit", "--config", table, *flags)
    assert status == 0
    assert "Backdoor, FedAvg" in out and "Backdoor, FedQV" in out
