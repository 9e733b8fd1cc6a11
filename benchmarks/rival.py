"""ByzFL's default benchmark beside the same runs in fedqv, each from the command to its results, on one core.

python -m benchmarks.rival [--rounds 800] [--attackers 3] [--similarity 0.33] [--rules TrMean GeometricMedian]

ByzFL's default config holds 288 runs. This takes one seed, one number of attackers and one partition, which leaves its
two rules under its three attacks. MNIST must be in FEDQV_DATA, in torchvision's layout.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.commands import cpu_seconds
from fedqv.experiments.store.manifest import hardware
from fedqv.experiments.store.run import find_runs
from reproduce.byzfl_config import ATTACKS, accuracies, mnist_root, one_run, save

HONEST, LR = 10, 0.1
RULES = ("TrMean", "GeometricMedian")
ARGUMENTS = {"IPM": {"epsilon": 1.0}, "OptimisedALIE": {"shifts": "gradients"}}


def our_config(options: argparse.Namespace, rule: str, attack: str) -> dict[str, Any]:
    """ByzFL's rules see gradients and ours see updates, so its lengths are multiplied by the learning rate."""
    f, parties = options.attackers, HONEST + options.attackers
    last = {
        "TrMean": {"class_path": "TrimmedMean", "init_args": {"f": f}},
        "GeometricMedian": {"class_path": rule, "init_args": {"steps": 3, "smoothing": 0.1 * LR, "from_zero": True}},
    }[rule]
    mixing = {"class_path": "NNM", "init_args": {"f": f, "rule": last}}
    sharing = {"parties": parties, "partition": "sorted", "similarity": options.similarity, "validation": 0.2}
    return {
        "rounds": options.rounds,
        "eval_every": 50,
        "per_round": parties,
        "attackers": list(range(HONEST, parties)),
        "attacker_data": "extra",
        "data": {"name": "mnist", "root": str(mnist_root()), **sharing},
        "model": {"class_path": "lenet", "init_args": {"channels": [20, 50], "hidden": [500]}},
        "local": {"steps": 1, "batch_size": 25, "lr": LR, "momentum": 0.0},
        "worker_momentum": 0.9,
        "server_weight_decay": 1e-4 * LR,
        "aggregator": {"class_path": "Clipping", "init_args": {"radius": 2 * LR, "rule": mixing}},
        "attack": {"class_path": attack, "init_args": ARGUMENTS.get(attack, {})},
        "wandb": {"mode": "disabled"},
        "accelerator": "cpu",
        "workers": 1,
    }


def timed(arguments: list[str], config: dict[str, Any], folder: str) -> float:
    save(config, Path(folder))
    return cpu_seconds(arguments, Path(folder))


def theirs(config: dict[str, Any]) -> tuple[float, float]:
    """The seconds, and the last test accuracy."""
    with tempfile.TemporaryDirectory() as folder:
        seconds = timed(["-c", "from byzfl import run_benchmark; run_benchmark()"], config, folder)
        return seconds, accuracies(Path(folder))[-1]


def ours(config: dict[str, Any]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        seconds = timed(["-m", "fedqv", "fit", "--config", "config.json"], config, folder)
        [run] = find_runs(Path(folder))
        return seconds, run.metrics["acc"].iloc[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=800)
    parser.add_argument("--attackers", type=int, default=3)
    parser.add_argument("--similarity", type=float, default=0.33)
    parser.add_argument("--rules", nargs="+", choices=RULES, default=RULES)
    parser.add_argument("--attacks", nargs="+", choices=ATTACKS, default=list(ATTACKS))
    options = parser.parse_args()
    print(hardware(), f"\n{options.rounds} rounds; CPU seconds, and the last test accuracy")
    cases = [(rule, attack) for rule in options.rules for attack in options.attacks]
    ours(our_config(options, *cases[0]) | {"rounds": 1, "attack": "OptimisedALIE"})  # Compiles the kernels.
    totals = np.zeros(2)
    for rule, attack in cases:
        their_config = one_run(rule, attack, options.attackers, options.similarity, options.rounds)
        results = np.array([theirs(their_config), ours(our_config(options, rule, attack))])
        totals += results[:, 0]
        sides = (f"{name} {s:7.1f} s, {acc:4.1f}%" for name, (s, acc) in zip(("ByzFL", "fedqv"), results, strict=True))
        print(f"{rule:<16}{attack:<14}", *sides, f"{results[0, 0] / results[1, 0]:5.1f}×", sep="   ", flush=True)
    print(f"In all: ByzFL {totals[0]:.0f} s, fedqv {totals[1]:.0f} s, {totals[0] / totals[1]:.1f}× as fast")


if __name__ == "__main__":
    main()
