"""What every engine is given and must return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from fedqv.core.randomness import stream
from fedqv.core.samples import Samples
from fedqv.local.settings import LocalSettings
from fedqv.models.flat import FlatModel


@dataclass(frozen=True)
class Job:
    """One party's training in one round."""

    samples: Samples
    """Normalised already."""
    key: int
    """Seeds the order of the batches, and dropout."""
    gradient_mask: Tensor | None = None
    """(d,): multiplies every gradient before the optimiser's step."""
    versions: int = 1
    """`samples` holds this many versions of the party's data, end to end, and the epochs take them in turn."""

    def epoch_orders(self, local: LocalSettings) -> NDArray[np.int64]:
        """(epochs, samples used): each epoch's shuffled sample numbers, to be cut into consecutive batches.

        A last batch of one sample is left out, since BatchNorm cannot train on it.
        """
        count = len(self.samples.y) // self.versions
        rest = count % local.batch_size
        used = count - rest if rest < count and (rest == 1 or local.drop_last) else count
        shuffler = stream(self.key, "batches")
        starts = (epoch % self.versions * count for epoch in range(local.epochs))
        return np.stack([start + shuffler.permutation(count)[:used] for start in starts])


class Trained(NamedTuple):
    """The parties' models after local training, one row for each job, on the CPU."""

    parameters: Tensor
    buffers: Tensor
    counters: Tensor
    losses: Tensor
    """(n,) float64: the mean of each party's batch losses."""


class Engine(Protocol):
    """What runs a round's local training, and evaluates the global model."""

    def train(self, start: FlatModel, jobs: Sequence[Job]) -> Trained:
        """Train a copy of `start` for each job. A row depends on its own job alone."""

    def predict(self, model: FlatModel, views: Sequence[Tensor]) -> list[Tensor]:
        """The logits, on the CPU, for each view of one set of normalised inputs: plain, then with a trigger.

        A run passes the same unchanged tensors in every round, so an engine may keep what it derives from them.
        """
