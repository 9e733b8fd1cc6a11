"""Time per SGD step: the engines, a plain PyTorch loop and pfl, taking turns on the same party's real data.

python -m benchmarks.steps [cnn] [resnet18] [...]
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.networks import NETWORKS
from fedqv._internal.allocator import reusing_memory
from fedqv.core.randomness import seeded_torch
from fedqv.core.samples import Samples
from fedqv.data import DataSettings, FederatedData
from fedqv.experiments.store.manifest import hardware
from fedqv.local.engine import Job
from fedqv.local.engines.fused.engine import FusedEngine
from fedqv.local.engines.lightning import LightningEngine
from fedqv.local.engines.traced.engine import TracedEngine
from fedqv.local.settings import LocalSettings
from fedqv.models.flat import flatten, load_flat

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


def compare(name: str, turns: int) -> None:
    make, data, samples, epochs = NETWORKS[name]
    with seeded_torch(0):
        model = make()
    job, local, start = one_party(data, samples), LocalSettings(epochs=epochs), flatten(model)
    engines = {"lightning": LightningEngine, "traced": TracedEngine} | ({"fused": FusedEngine} if name == "cnn" else {})
    peers = {"plain loop": plain_loop} | ({"pfl": pfl_loop} if name == "cnn" and find_spec("pfl") else {})
    contenders: dict[str, Contender] = {
        key: partial(each(model, local).train, start, [job]) for key, each in engines.items()
    }
    for peer, loop in peers.items():
        contenders |= {f"{peer} ({key})": tuned(partial(loop, job, local), model, *t) for key, t in TUNINGS.items()}
    times = race(contenders, epochs * samples // local.batch_size, turns)
    print(f"\n{name}, µs per step")
    for contender, microseconds in times.items():
        print(f"  {contender:<40}{microseconds:>10,.0f}")
    best = {peer: min(taken for key, taken in times.items() if key.startswith(peer)) for peer in ("lightning", *peers)}
    for engine in engines:
        ratios = (f"{taken / times[engine]:.2f}× {peer}" for peer, taken in best.items() if peer != engine)
        print(f"  {engine}'s speed, against the best of each: {', '.join(ratios)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(NETWORKS))
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(hardware(), f"torch {torch.__version__}")
    # A run does the same for a large model. It is the plain loops that gain most, as they allocate in every step.
    with reusing_memory(round_bytes=2**30):
        for name in options.models:
            compare(name, options.turns)


if __name__ == "__main__":
    main()
