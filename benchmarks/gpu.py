"""Which engine a GPU should use: a round of ResNet18 on real CIFAR-10 under each, and what Table 1's column costs.

python -m benchmarks.gpu
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch

from fedqv.core.randomness import seeded_torch
from fedqv.core.samples import Samples
from fedqv.data import DataSettings, FederatedData
from fedqv.experiments.manifest import hardware
from fedqv.local.engine import Job
from fedqv.local.engines.choice import EngineChoice
from fedqv.local.engines.devices import resolve_accelerator
from fedqv.local.settings import LocalSettings
from fedqv.models import ResNet18
from fedqv.models.flat import flatten

ROUNDS_IN_THE_COLUMN = 20 * 100


def seconds(work: Callable[[], object], turns: int) -> float:
    """The median, after a turn to warm up. The engines return on the CPU, so they have waited for the GPU."""
    taken = []
    for _ in range(turns + 1):
        began = time.perf_counter()
        work()
        taken.append(time.perf_counter() - began)
    return statistics.median(taken[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accelerator", default="cuda", help="cpu only tries this script out")
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--samples", type=int, help="at most so many for each party, and in the test set")
    options = parser.parse_args()
    accelerator, some = resolve_accelerator(options.accelerator), slice(options.samples)
    torch.set_num_threads(1)
    print(hardware(accelerator), f"torch {torch.__version__}")
    data = FederatedData(DataSettings(name="cifar10"), seed=1)
    jobs = [
        Job(Samples(data.normalise(x[some]), y[some]), key) for key, (x, y) in enumerate(map(data.party, range(10)))
    ]
    views = [data.normalise(data.test.x[some])] * 2
    with seeded_torch(0):
        model = ResNet18()
    start, baseline = flatten(model), None
    for repeatable in True, False:
        for name in "lightning", "stacked":
            local = LocalSettings(epochs=options.epochs, drop_last=True, repeatable=repeatable)
            engine = EngineChoice(name, accelerator, "").build(model, local)
            training = seconds(partial(engine.train, start, jobs), options.turns)
            testing = seconds(partial(engine.predict, start, views), options.turns)
            baseline = baseline or training
            print(
                f"{name:<10} repeatable={repeatable!s:<6} training {training:6.2f} s a round "
                f"({baseline / training:4.1f}×), evaluation {testing:5.2f} s; one seed of the column takes "
                f"{ROUNDS_IN_THE_COLUMN * (training + testing) / 60:,.0f} minutes of these, on one worker"
            )


if __name__ == "__main__":
    main()
