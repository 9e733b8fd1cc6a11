"""What augmentation adds to a step of local training, with the contestants taking turns.

python -m benchmarks.augmentation
"""

import statistics
import time
from collections.abc import Callable
from functools import partial

import torch

from fedqv.config.parse import parse_config
from fedqv.core.samples import Samples
from fedqv.data import FederatedData
from fedqv.experiments.plan.model_checks import engine_for
from fedqv.experiments.store.manifest import hardware
from fedqv.federation.initial_model import build_model
from fedqv.federation.supplies import cropped_supply
from fedqv.local.engine import Job
from fedqv.models.flat import flatten

# The model, the engine, the batch size and the number of turns.
CASES = [
    ("cnn", "fused", 10, 101),
    ("cnn", "lightning", 10, 3),
    ("lenet", "traced", 64, 41),
    ("resnet9", "traced", 64, 3),
]


def medians(turns: int, *contenders: Callable[[], object]) -> list[float]:
    """Seconds of the processor for each. The first turn warms them up."""

    def timed(contender: Callable[[], object]) -> float:
        began = time.process_time()
        contender()
        return time.process_time() - began

    times = [list(map(timed, contenders)) for _ in range(turns + 1)][1:]
    return list(map(statistics.median, zip(*times, strict=True)))


def compare(model_name: str, engine_name: str, batch_size: int, turns: int) -> None:
    """One party's round, from the gathering of its samples on."""
    parties = 10 if batch_size == 10 else 40
    config = {"model": model_name, "engine": engine_name, "accelerator": "cpu", "local.batch_size": batch_size}
    config |= {"data.parties": parties, "data.partition": "iid", "local.epochs": 1 if model_name == "resnet9" else 5}
    settings = parse_config(config | {"data.augment": "crop-flip"})
    data = FederatedData(settings.data, seed=0)
    model = build_model(settings.model, data.dataset, seed=0)
    train = partial(engine_for(settings, data.dataset).build(model, settings.local).train, flatten(model))

    def normalised(samples: Samples) -> Samples:
        return Samples(data.normalise(samples.x), samples.y)

    def job() -> Job:
        return Job(cropped_supply(data, 0, key=0, local=settings.local), key=0)

    plain, augmented = medians(turns, lambda: train([Job(normalised(data.party(0)), key=0)]), lambda: train([job()]))
    steps = sum(1 for _ in job().batches(settings.local))
    print(
        f"{model_name} on {engine_name}, batch {batch_size}: {plain / steps * 1e3:.3f} ms a step, "
        f"{augmented / steps * 1e3:.3f} with crop-flip ({augmented / plain - 1:+.0%})"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(hardware(), f"torch {torch.__version__}")
    for case in CASES:
        compare(*case)
