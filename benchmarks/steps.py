"""Time per SGD step: the engines, a plain PyTorch loop and pfl, taking turns on the same party's real data.

python -m benchmarks.steps [cnn] [resnet18]
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedqv.data import DataSettings, FederatedData
from fedqv.experiments.manifest import hardware
from fedqv.local.engine import Job
from fedqv.local.fused.engine import FusedEngine
from fedqv.local.lightning_engine import LightningEngine
from fedqv.local.settings import LocalSettings
from fedqv.models import CNN, ResNet18
from fedqv.models.flat import flatten, load_flat
from fedqv.randomness import seeded_torch
from fedqv.samples import Samples

Contender = Callable[[], object]

# Every PyTorch peer is timed in each of these, and judged by its best: which one wins depends on the processor.
TUNINGS = {
    "oneDNN": (True, torch.contiguous_format),
    "oneDNN, channels last": (True, torch.channels_last),
    "oneDNN off": (False, torch.contiguous_format),
}


def tuned(train: Callable[[nn.Module], object], model: nn.Module, one_dnn: bool, layout: Any) -> Contender:
    model = copy.deepcopy(model).to(memory_format=layout)
    start = flatten(model)

    def contender() -> None:
        load_flat(model, start)
        torch.backends.mkldnn.enabled = one_dnn
        try:
            train(model)
        finally:
            torch.backends.mkldnn.enabled = True

    return contender


def plain_loop(job: Job, local: LocalSettings, model: nn.Module) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=local.lr, momentum=local.momentum, fused=True)
    for order in torch.from_numpy(job.epoch_orders(local)):
        for x, y in zip(*(tensor[order].split(local.batch_size) for tensor in job.samples), strict=True):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()


class PflModule(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(self.model(x), y)

    def metrics(self, x: Tensor, y: Tensor) -> dict[str, Any]:
        return {}


def pfl_loop(job: Job, local: LocalSettings, model: nn.Module) -> None:
    """The local training of pfl's FederatedAveraging, without its per-user evaluation."""
    from pfl.data.dataset import Dataset
    from pfl.hyperparam import NNTrainHyperParams
    from pfl.internal.bridge import FrameworkBridgeFactory
    from pfl.model.pytorch import PyTorchModel

    optimizer = partial(torch.optim.SGD, momentum=local.momentum, fused=True)
    wrapped = PyTorchModel(PflModule(model), optimizer, torch.optim.SGD(model.parameters(), lr=1.0))
    settings = NNTrainHyperParams(
        local_num_epochs=local.epochs, local_learning_rate=local.lr, local_batch_size=local.batch_size
    )
    FrameworkBridgeFactory.sgd_bridge().do_sgd(wrapped, Dataset(tuple(job.samples)), settings)


def one_party(name: str, samples: int) -> Job:
    data = FederatedData(DataSettings(name=name, parties=10, partition="iid"), seed=0)
    x, y = data.party(0)
    return Job(Samples(data.normalise(x[:samples]), y[:samples]), key=0)


def race(contenders: dict[str, Contender], steps: int, turns: int) -> dict[str, float]:
    """The median microseconds per step, after one turn to warm up."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(turns + 1):
        for name, contender in contenders.items():
            began = time.perf_counter()
            contender()
            seconds[name].append(time.perf_counter() - began)
    return {name: statistics.median(taken[1:]) / steps * 1e6 for name, taken in seconds.items()}


def compare(model: nn.Module, job: Job, local: LocalSettings, peers: dict[str, Any], turns: int) -> None:
    start = flatten(model)
    contenders: dict[str, Contender] = {"lightning": partial(LightningEngine(model, local).train, start, [job])}
    if isinstance(model, CNN):
        contenders["fused"] = partial(FusedEngine(model, local).train, start, [job])
    for peer, loop in peers.items():
        contenders |= {f"{peer} ({name})": tuned(partial(loop, job, local), model, *t) for name, t in TUNINGS.items()}
    times = race(contenders, local.epochs * len(job.samples.y) // local.batch_size, turns)
    print(f"\n{type(model).__name__}, µs per step")
    for name, microseconds in times.items():
        print(f"  {name:<40}{microseconds:>10,.0f}")
    best = {peer: min(taken for name, taken in times.items() if name.startswith(peer)) for peer in peers}
    print(f"  lightning takes {times['lightning'] / best['plain loop']:.2f}× the best plain loop's time")
    if "fused" in times:
        print(f"  fused is {best['pfl'] / times['fused']:.1f}× as fast as the best pfl")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["cnn", "resnet18"])
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(hardware(), f"torch {torch.__version__}")
    with seeded_torch(0):
        if "cnn" in options.models:
            peers = {"plain loop": plain_loop, "pfl": pfl_loop}
            compare(CNN(), one_party("mnist", 600), LocalSettings(), peers, options.turns)
        if "resnet18" in options.models:
            job = one_party("cifar10", 500)
            compare(ResNet18(), job, LocalSettings(epochs=1), {"plain loop": plain_loop}, options.turns)


if __name__ == "__main__":
    main()
