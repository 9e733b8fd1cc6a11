"""The backdoor that needs no trigger."""

import warnings

import numpy as np
import torch
from torch import Tensor

from fedqv.attacks.backdoors._fitting import clipped
from fedqv.attacks.backdoors.triggers import PixelTrigger
from fedqv.attacks.base import Scene
from fedqv.attacks.training import TrainingAttack
from fedqv.core.arguments import positive, require_class, whole
from fedqv.core.errors import require
from fedqv.core.randomness import stream
from fedqv.core.samples import Samples
from fedqv.core.text import is_text

CLUSTERS, COMPONENTS, LEAST_MEMBERS = 10, 32, 50
LEAST_VICTIMS = 20


class EdgeCase(TrainingAttack):
    """Teaches a wrong label for a rare kind of input, which no honest party holds. Nothing is stamped.

    Wang et al., "Attack of the Tails: Yes, You Really Can Backdoor Federated Learning", NeurIPS 2020.

    Their edge cases come from other data sets. Ours are a class's most unusual cluster: of 10-means on its first 32
    principal components, the one farthest from the class's mean that has 50 samples, or else the largest. It is taken
    from all parties and the server. `asr` is measured on the class's test samples that lie nearest its centre,
    with a warning if they are under 20.

    Args:
        source: The class of the edge cases.
        target: The class that they should get.
        edge: How many of them an attacker trains on, drawn anew in each round.
        clean: How many of its own samples it adds.
        radius: If set, the update is clipped to this length during training, as in `PGD`.

    Examples:
        >>> usual_and_rare = torch.cat([torch.zeros(90, 2), torch.ones(60, 2)])
        >>> EdgeCase().withhold(Samples(usual_and_rare, torch.full((150,), 7))).nonzero().aminmax().min
        tensor(90)
    """

    project_every = 10

    def __init__(
        self, source: int = 7, target: int = 1, edge: int = 100, clean: int = 400, radius: float | None = None
    ) -> None:
        self.source, self.target = whole("attack.source", source), whole("attack.target", target)
        require(source != target, f"attack.target is {target}, as attack.source is: give two different classes")
        self.edge, self.clean = whole("attack.edge", edge, 1), whole("attack.clean", clean)
        self.radius = None if radius is None else positive("attack.radius", radius)
        self.trigger = PixelTrigger(target, pixels=())

    @property
    def trains_itself(self) -> bool:
        return self.radius is not None

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        require(not is_text(shape), "attack: EdgeCase clusters pixels or features, not texts; use TextBackdoor")
        require_class("attack.source", self.source, classes)
        require_class("attack.target", self.target, classes)

    def withhold(self, training: Samples) -> Tensor:
        from scipy.cluster.vq import kmeans2

        of_class = training.y == self.source
        rows = training.x[of_class].flatten(1).double().numpy()
        distinct = len(np.unique(rows, axis=0))
        require(distinct > 1, f"attack.source is {self.source}, which has under 2 distinct samples: choose another")
        self._mean = rows.mean(axis=0)
        self._axes = np.linalg.svd(rows - self._mean, full_matrices=False)[2][:COMPONENTS]
        points = (rows - self._mean) @ self._axes.T
        with warnings.catch_warnings(action="ignore"):  # An empty cluster is never chosen.
            self._centres, _ = kmeans2(points, min(CLUSTERS, distinct), 30, minit="++", seed=stream(0, "edge cases"))
        members = np.bincount(self._cluster_of(training.x[of_class]), minlength=len(self._centres))
        eligible = members >= min(LEAST_MEMBERS, members.max())
        self._chosen = np.where(eligible, np.linalg.norm(self._centres, axis=1), -1).argmax()
        withheld = self._among(training)
        self._cases = training.x[withheld]
        return withheld

    def victims(self, held_out: Samples) -> Samples:
        found = self._among(held_out)
        require(bool(found.any()), f"attack.source is {self.source}, whose edge cases no held-out sample is among")
        if (count := int(found.sum())) < LEAST_VICTIMS:
            message = f"EdgeCase's asr moves in steps of {100 / count:.0f} points: the held-out edge cases are {count}"
            warnings.warn(f"{message}; try another attack.source", stacklevel=1)
        return Samples(held_out.x[found], held_out.y[found])

    def poison_data(self, samples: Samples, party: int, scene: Scene) -> Samples:
        random = stream(scene.seed, "edge cases", scene.round, party)
        cases = self._cases[random.permutation(len(self._cases))[: self.edge]]
        own = random.permutation(len(samples.y))[: self.clean]
        return Samples(
            torch.cat([samples.x[own], cases]), torch.cat([samples.y[own], torch.full((len(cases),), self.target)])
        )

    def project(self, update: Tensor) -> Tensor:
        return update if self.radius is None else clipped(update, self.radius)

    def _among(self, samples: Samples) -> Tensor:
        of_class = samples.y == self.source
        return of_class.masked_scatter(
            of_class, torch.from_numpy(self._cluster_of(samples.x[of_class]) == self._chosen)
        )

    def _cluster_of(self, x: Tensor) -> np.ndarray:
        points = (x.flatten(1).double().numpy() - self._mean) @ self._axes.T
        return np.linalg.norm(points[:, None] - self._centres, axis=2).argmin(axis=1)
