import errno
import json
import os
import signal
from pathlib import Path

import pytest

from fedqv import Aggregator
from fedqv.core.errors import StoreError
from fedqv.experiments.launch import RunsFailed
from fedqv.experiments.store.run import find_runs
from tests.helpers import start_cli, tables, tiny, wait_until


class Breaks(Aggregator):
    def __init__(self, how: str = "raise"):
        self.how = how

    def aggregate(self, reports):
        if reports.seed == 1 and reports.round == 2 and not Path("mended").exists():
            if self.how == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            raise ZeroDivisionError("no voters")
        return reports.updates.mean(dim=0)


@pytest.mark.parametrize(("how", "words"), [("raise", "ZeroDivisionError"), ("die", "killed by signal 9")])
def test_a_failed_run_costs_only_itself(cli, folder, tiny_yaml, how, words):
    command = ["fit", "--config", tiny_yaml, "--aggregator", f"{__name__}.Breaks", "--aggregator.how", how]
    status, out, err = cli(*command, "--grid.seed", "[0, 1, 2]")
    assert status == 1
    assert "1 failed" in out
    assert words in err and "Traceback" not in err
    runs = find_runs(folder / "runs")
    assert [run.status for run in runs] == ["finished", "failed", "finished"]
    assert words in runs[1].error

    (folder / "mended").touch()
    status, _, err = cli(*command, "--grid.seed", "[0, 1, 2]")
    assert status == 0
    assert "2 of 3 runs are finished" in err and "resuming after round 1" in err
    assert runs[1].error is None


def test_a_finished_run_is_redone_only_by_force(tmp_path):
    [run] = tiny(tmp_path)
    true_tables = tables(run)
    (run.path / "metrics.csv").write_text("round\n1\n2\n3\n")
    assert tables(tiny(tmp_path)[0]) != true_tables
    assert tables(tiny(tmp_path, force=True)[0]) == true_tables


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:9000] + b"xyzw" + b[9004:]])
def test_a_damaged_checkpoint_is_set_aside(tmp_path, capfd, damage):
    [run] = tiny(tmp_path)
    true_tables, checkpoint = tables(run), run.path / "last.ckpt"
    (run.path / "manifest.json").unlink()
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    assert tables(tiny(tmp_path)[0]) == true_tables
    assert "last.ckpt is truncated or damaged" in capfd.readouterr().err
    assert (run.path / "last.damaged").exists()


@pytest.mark.parametrize("lost", ["manifest.json", "metrics.csv", "config.yaml"])
def test_a_lost_file_is_written_again_from_the_checkpoint(tmp_path, lost):
    [run] = tiny(tmp_path)
    true_tables, seconds = tables(run), run.manifest["train_seconds"]
    (run.path / lost).unlink()
    [again] = tiny(tmp_path)
    assert (tables(again), again.manifest["train_seconds"]) == (true_tables, seconds)


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    write_bytes = Path.write_bytes

    def fills_up(path, content):
        if (path.parent / "last.ckpt").exists():
            write_bytes(path, content[:100])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_bytes(path, content)

    with monkeypatch.context() as patch, pytest.raises(RunsFailed, match=r"last\.ckpt: No space left on device"):
        patch.setattr(Path, "write_bytes", fills_up)
        tiny(tmp_path / "full")
    assert not list(tmp_path.rglob("*.tmp")) + list(tmp_path.rglob("*.damaged"))
    assert tables(tiny(tmp_path / "full")[0]) == tables(tiny(tmp_path / "roomy")[0])


COUNTED = """
import time
from pathlib import Path
from lightning import Callback

class Counted(Callback):
    def on_train_start(self, trainer, pl_module):
        seed = pl_module.settings.seed
        with open("starts", "a") as file:
            file.write(f"{seed}\\n")
        # The first run lasts until another command has passed it by and started the last.
        while seed == 0 and "2" not in Path("starts").read_text():
            time.sleep(0.01)
"""


def test_two_commands_share_a_grid_and_run_no_cell_twice(cli, folder, tiny_yaml):
    (folder / "counted.py").write_text(COUNTED)
    command = ["fit", "--config", tiny_yaml, "--trainer.callbacks", "[counted.Counted]", "--grid.seed", "[0, 1, 2]"]
    first = start_cli(*command)
    try:
        wait_until((folder / "starts").exists, first)
        status, out, err = cli(*command)
        first_out, _ = first.communicate(timeout=120)
    finally:
        first.kill()
    assert (status, first.returncode) == (0, 0)
    assert "another command is running it" in err
    assert sorted((folder / "starts").read_text().split()) == ["0", "1", "2"]
    assert out == first_out


def test_a_folder_from_a_newer_version_is_left_alone(tmp_path):
    [run] = tiny(tmp_path)
    (run.path / "manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(StoreError, match="newer fedqv"):
        tiny(tmp_path, force=True)
