"""Run a cell of ByzFL's heat map in the installed ByzFL: python -m reproduce.in_byzfl SIMILARITY F ATTACK [--seed 0]

ByzFL takes hours over an optimised attack, as each of a round's 20 trials runs its rule on all parameters. fedqv's
probe therefore answers those trials, and ByzFL repeats some of them as a check. Everything else is ByzFL's own code.
"""

import argparse
import contextlib
import math
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any
from unittest.mock import patch

import byzfl
import numpy as np
import torch
from torch import Tensor

from fedqv._internal.allocator import reusing_memory
from fedqv.aggregators import NNM, Clipping, TrimmedMean
from fedqv.core.reports import Reports
from fedqv.federation.probe import PlaneProbe
from reproduce import byzfl_config
from reproduce.results import keep_byzfl_run

CHECK_EVERY = 100
# Where the rule returns the honest mean itself, both sides measure only their rounding.
_is_equal = partial(math.isclose, rel_tol=1e-3, abs_tol=1e-6)
_ROUND_BYTES = 14 * 431_080 * 4


class Trials:
    """Stands in for the `_evaluate` of one of ByzFL's optimised attacks."""

    def __init__(self, attack: type) -> None:
        self._theirs, self._shifts = attack._evaluate, attack is byzfl.Optimal_ALittleIsEnough
        self._mean, self._round = None, -1
        self.checked = self.unequal = 0

    def __call__(self, attack: Any, honest: Tensor, mean: Tensor, tau: float) -> float:
        if mean is not self._mean:
            self._mean, self._round, self._harm = mean, self._round + 1, self._along_the_line(attack, honest, mean)
        if self._harm is None:
            return self._theirs(attack, honest, mean, tau)
        harm = self._harm(tau)
        if self._round % CHECK_EVERY == 0:
            self.checked += 1
            self.unequal += not _is_equal(harm, self._theirs(attack, honest, mean, tau))
        return harm

    def _along_the_line(self, attack: Any, honest: Tensor, mean: Tensor) -> Callable[[float], float] | None:
        count, ones = len(honest) + attack.f, torch.ones(len(honest) + attack.f, dtype=torch.float64)
        reports = Reports(torch.cat([honest, honest[: attack.f]]), ones, ones, torch.arange(count), mean)
        benign, own = (reports.select(rows) for rows in torch.arange(count).split(len(honest)))
        rule = Clipping(attack.pre_agg_list[0].c, NNM(attack.f, TrimmedMean(attack.f)))
        start, direction = (1.0, honest.std(dim=0)) if self._shifts else (0.0, -mean)
        distance = PlaneProbe(rule, reports).in_plane(own, benign, mean, direction)
        return distance and partial(distance, start)


def run(similarity: float, f: int, attack: str, seed: int) -> dict[str, Any]:
    config = byzfl_config.one_run("TrMean", attack, f, similarity, seed=seed)
    their_attack = getattr(byzfl, byzfl_config.ATTACKS[attack])
    trials = Trials(their_attack) if hasattr(their_attack, "_evaluate") else None
    with (
        tempfile.TemporaryDirectory() as folder,
        reusing_memory(_ROUND_BYTES),
        patch.object(their_attack, "_evaluate", lambda *arguments: trials(*arguments), create=True),
        patch("byzfl.benchmark.benchmark.Pool", ThreadPool),  # Its run must stay in this process.
        contextlib.chdir(folder),
    ):
        byzfl_config.save(config, Path())
        byzfl.run_benchmark()
        accuracies = byzfl_config.accuracies(Path())
    cell = {"similarity": similarity, "f": f, "attack": attack, "seed": seed, "byzfl": version("byzfl")}
    checks = {"checked": trials.checked, "unequal": trials.unequal} if trials else {}
    return cell | checks | {"acc": np.round(accuracies, 2).tolist()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("similarity", type=float)
    parser.add_argument("f", type=int)
    parser.add_argument("attack", choices=byzfl_config.ATTACKS)
    parser.add_argument("--seed", type=int, default=0, help="ByzFL's training seed; its benchmark has 0, 1 and 2")
    keep_byzfl_run(run(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
