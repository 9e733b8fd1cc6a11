"""Small, quick runs for the tests."""

import subprocess
import sys
import time

from fedqv import fit

# A dense model on the sample: a round takes a few hundredths of a second.
TINY = {
    "rounds": 3,
    "per_round": 5,
    "model": {"class_path": "mlp", "init_args": {"width": 8, "depth": 1}},
    "local": {"epochs": 1, "batch_size": 30, "lr": 0.05},
    "wandb": {"mode": "disabled"},
    "accelerator": "cpu",
    "workers": 1,
}


def tiny(out, **overrides):
    return fit(TINY, out=out, **overrides)


def tables(run):
    return [(run.path / name).read_bytes() for name in ("metrics.csv", "votes.csv")]


def start_cli(*arguments, **popen):
    command = [sys.executable, "-m", "fedqv", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **popen)


def wait_until(condition, process=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)
