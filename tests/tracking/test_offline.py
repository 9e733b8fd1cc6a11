import json

import pytest
from lightning import Callback
from lightning.pytorch.utilities import rank_zero_only

from fedqv.experiments.launch import RunsFailed
from fedqv.tracking.account import is_logged_in, resolve_mode
from fedqv.tracking.labels import Labels
from tests.helpers import tiny
from tests.tracking.offline_file import read_records


def history(records):
    rows = [record.history.item for record in records if record.HasField("history")]
    return [{item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in row} for row in rows]


def test_offline_runs_hold_the_curves_the_config_and_the_group(cli, tiny_yaml, folder):
    flags = ["--wandb.mode", "offline", "--attack", "Backdoor", "--attackers_per_round", 2, "--grid.seed", "[0, 1]"]
    assert cli("fit", "--config", tiny_yaml, *flags)[0] == 0
    runs = tiny("runs", attack="Backdoor", attackers_per_round=2, grid={"seed": [0, 1]})
    ids = set()
    for seed, run in enumerate(runs):
        records = read_records(run.path)
        [opening] = [record.run for record in records if record.HasField("run")]
        config = {item.key: json.loads(item.value_json) for item in opening.config.update}
        assert (opening.project, opening.run_group, opening.job_type) == ("fedqv", "tiny", "FedQV, Backdoor")
        assert (config["seed"], config["aggregator"]["init_args"]["theta"]) == (seed, 0.2)
        assert any(r.metric.glob_name == "*" and r.metric.step_metric == "round" for r in records)
        for name in ("round", "acc", "asr", "loss", "attacker_weight", "honest_budget", "attacker_budget"):
            assert [row[name] for row in history(records)] == run.metrics[name].tolist()
        assert any(record.HasField("exit") and record.exit.exit_code == 0 for record in records)
        ids.add(opening.run_id)
    assert len(ids) == 2


class FailsOnce(Callback):
    def on_train_epoch_start(self, trainer, pl_module):
        if trainer.current_epoch == 2 and trainer.ckpt_path is None:
            raise RuntimeError("power cut")


def test_a_resumed_run_is_one_whole_offline_run(tmp_path):
    settings = {"wandb": {"mode": "offline"}, "trainer": {"callbacks": [FailsOnce]}}
    with pytest.raises(RunsFailed, match="power cut"):
        tiny(tmp_path, **settings)
    [run] = tiny(tmp_path, **settings)
    assert [row["round"] for row in history(read_records(run.path))] == [1, 2, 3]


def test_auto_is_online_only_when_logged_in(folder, monkeypatch):
    for name in ("WANDB_MODE", "WANDB_API_KEY", "WANDB_BASE_URL", "WANDB_CONFIG_DIR", "NETRC"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(folder))
    (folder / ".netrc").write_text("machine example.org login a password b\n")
    assert resolve_mode("auto") == "offline"
    (folder / ".netrc").write_text("machine api.wandb.ai login user password b\n")
    assert resolve_mode("auto") == "offline"
    (folder / ".netrc").write_text(f"machine api.wandb.ai login user password {'b' * 40}\n")
    assert resolve_mode("auto") == "online"
    assert resolve_mode("disabled") == "disabled"
    (folder / "wandb").mkdir()
    (folder / "wandb/settings").write_text("[default]\nmode = offline\n")
    assert resolve_mode("auto") == "offline"
    monkeypatch.setenv("WANDB_MODE", "disabled")
    assert resolve_mode("auto") == "disabled"


def test_the_key_that_wandb_login_stores_is_found_for_its_host_alone(folder, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.setenv("NETRC", str(folder / "keys"))
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:8080")
    assert not is_logged_in()
    for entry in "127.0.0.1:8080", "127.0.0.1", "api.wandb.ai", "127.0.0.1:8080 damaged":
        (folder / "keys").write_text(f"machine {entry}\n  login user\n  password local-{'b' * 40}\n")
        assert is_logged_in() == (entry == "127.0.0.1:8080")


class Logs(Callback):
    def on_train_epoch_end(self, trainer, pl_module):
        pl_module.log("twice", 2.0 * (trainer.current_epoch + 1))


def test_what_a_callback_logged_survives_an_offline_resume(tmp_path):
    settings = {"wandb": {"mode": "offline"}, "trainer": {"callbacks": [Logs, FailsOnce]}}
    with pytest.raises(RunsFailed):
        tiny(tmp_path, **settings)
    [run] = tiny(tmp_path, **settings)
    assert [row.get("twice") for row in history(read_records(run.path))] == [2, 4, 6]


def test_long_cells_keep_their_job_types_apart():
    first, second = (Labels("x" * 64 + end, "", "").job_type for end in "ab")
    assert first != second and len(first) == 64


def test_loggers_speak_in_any_slurm_task(tmp_path, monkeypatch):
    monkeypatch.setattr(rank_zero_only, "rank", 3)  # As Lightning sets it from SLURM_PROCID, when it is imported.
    [run] = tiny(tmp_path, trainer={"logger": "CSVLogger"})
    [file] = run.path.glob("lightning_logs/*/metrics.csv")
    assert len(file.read_text().splitlines()) == 4


def test_a_dry_dashboard_needs_no_account(cli, tiny_yaml):
    flags = ["--grid.attack", "[LabelFlip, Backdoor]", "--grid.aggregator.theta", "[0.1, 0.2]"]
    status, out, _ = cli("dashboard", "--config", tiny_yaml, *flags, "--dry_run")
    assert status == 0
    assert "asr/Backdoor" in out and "aggregator.theta=0.2" in out
    assert "by their group" in cli("dashboard", "--dry_run")[2]
