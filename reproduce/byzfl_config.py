"""One run of ByzFL's default benchmark: the config that its `run_benchmark` reads, and the results that it writes."""

import copy
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from byzfl.benchmark.benchmark import default_config

# By the names in other_papers/byzfl.yaml.
ATTACKS = {
    "IPM": "SignFlipping",
    "OptimisedIPM": "Optimal_InnerProductManipulation",
    "OptimisedALIE": "Optimal_ALittleIsEnough",
}


def mnist_root() -> Path:
    """FEDQV_DATA, if it holds MNIST in torchvision's layout. ByzFL would download it again otherwise."""
    root = Path(os.environ.get("FEDQV_DATA", "")).absolute()
    files = (f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1"))
    if not all((root / "MNIST" / "raw" / name).exists() for name in files):
        sys.exit("set FEDQV_DATA to a folder that holds the unpacked MNIST/raw")
    return root


def one_run(rule: str, attack: str, f: int, similarity: float, rounds: int = 800, seed: int = 0) -> dict[str, Any]:
    config = copy.deepcopy(default_config)
    runs = config["benchmark_config"]
    runs |= {"nb_steps": rounds, "device": "cpu", "training_seed": seed, "nb_training_seeds": 1, "f": [f]}
    runs["data_distribution"][0]["distribution_parameter"] = [similarity]
    config["aggregator"] = [each for each in config["aggregator"] if each["name"] == rule]
    config["attack"] = [each for each in config["attack"] if each["name"] == ATTACKS[attack]]
    config["evaluation_and_results"]["data_folder"] = str(mnist_root())
    return config


def save(config: dict[str, Any], folder: Path) -> None:
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")


def accuracies(folder: Path) -> np.ndarray:
    """In percent, from before the first round to after the last."""
    [file] = folder.glob("results/*/test_accuracy*.txt")
    return 100 * np.loadtxt(file, delimiter=",", ndmin=1)
