"""Whole commands: time, the share spent outside training, memory, workers, and growth with the federation.

python -m benchmarks.runs [whole] [workers] [growth] [guarded] [cifar10]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from fedqv.experiments.store.manifest import hardware
from fedqv.experiments.store.run import find_runs

CLI = [sys.executable, "-m", "fedqv"]


class Measured(NamedTuple):
    command_seconds: float
    run_seconds: float
    train_seconds: float
    peak_megabytes: float
    """Of the largest process."""

    def __str__(self) -> str:
        outside = 100 * (1 - self.train_seconds / self.run_seconds)
        return (
            f"command {self.command_seconds:6.1f} s, runs {self.run_seconds:6.1f} s, "
            f"training {self.train_seconds:6.1f} s, outside it {outside:4.1f}%, peak {self.peak_megabytes:5.0f} MB"
        )


def measure(*flags: str) -> Measured:
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        command = [*CLI, "fit", "--data.name", "mnist", "--wandb.mode", "offline", "--out", out, *flags]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            sys.exit(f"failed: {' '.join(command)}")
        manifests = [run.manifest for run in find_runs(Path(out))]
    total, training = (sum(manifest[key] for manifest in manifests) for key in ("total_seconds", "train_seconds"))
    return Measured(seconds, total, training, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def whole() -> None:
    began = time.perf_counter()
    subprocess.run([*CLI, "--help"], stdout=subprocess.DEVNULL, check=True)
    print(f"--help: {time.perf_counter() - began:.2f} s")
    print("100 rounds, one thread: ", measure("--attack", "Backdoor", "--workers", "1"))
    print("100 rounds, two threads:", measure("--attack", "Backdoor", "--workers", "2"))


def workers() -> None:
    one, two = (measure("--grid.seed", "[0, 1, 2, 3]", "--workers", count) for count in "12")
    print(f"4 runs, one worker:  {one}\n4 runs, two workers: {two}")
    print(f"two workers are {one.command_seconds / two.command_seconds:.2f}× as fast, start-up included")


def growth() -> None:
    for parties, per_round in [(100, 10), (100, 30), (100, 100), (1000, 10), (1000, 100)]:
        flags = ["--data.parties", str(parties), "--per_round", str(per_round), "--rounds", "10", "--workers", "1"]
        print(f"10 rounds, {per_round:>3} of {parties:>4} parties:", measure(*flags))


def guarded() -> None:
    for data in "fashion-mnist", "femnist":
        flags = ["--data.name", data, "--data.server_samples", "200", "--attack", "Backdoor", "--attack.share", "0.5"]
        audited, ours = (
            measure(*flags, "--aggregator", rule, "--workers", "1").run_seconds
            for rule in ("AuditedFedQV", "GuardedFedQV")
        )
        print(f"{data}: AuditedFedQV {audited:.1f} s, GuardedFedQV {ours:.1f} s, {ours / audited:.2f}× as long")


def cifar10() -> None:
    for attack in "Backdoor", "MinMax":
        flags = ["--data.name", "cifar10", "--local.drop_last", "true", "--attack", attack, "--seed", "1"]
        print(f"ResNet18, 10 rounds of {attack}:", measure(*flags, "--rounds", "10", "--accelerator", "cpu"))


def main() -> None:
    parts = {part.__name__: part for part in (whole, workers, growth, guarded, cifar10)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    names = parser.parse_args().parts
    print(hardware())
    measure("--rounds", "1")  # Fills the caches of the data and of the compiled kernels.
    for name in names:
        parts[name]()


if __name__ == "__main__":
    main()
