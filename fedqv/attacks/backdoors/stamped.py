"""Backdoors that train on images stamped with a fixed trigger."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fedqv.attacks._crafting import Form, require_choice
from fedqv.attacks.backdoors._fitting import BATCH
from fedqv.attacks.backdoors.triggers import BlendedTrigger, DistributedTrigger, PixelTrigger, square
from fedqv.attacks.backdoors.words import WordTrigger
from fedqv.attacks.base import Attack, Knowledge, Scene, Trigger
from fedqv.core.arguments import below_one, fraction, positive, require_class, whole
from fedqv.core.errors import require
from fedqv.core.randomness import stream
from fedqv.core.samples import Samples
from fedqv.core.text import is_text
from fedqv.models.flat import join, trainable


class Backdoor(Attack):
    """Trains on images that are stamped with a pixel trigger and given the target label.

    The trigger sets nine pixels in rows 3–7 and columns 23–25, in every channel and before normalisation, so images
    must be at least 8 high and 26 wide. Row by row, with a dot for a pixel left alone: `101`, `.1.`, `..0`, `.1.`,
    `101`. On raw text the trigger is the word `cf`, as in `TextBackdoor`.

    With a `source`, `share` is a share of that class's samples, and an attacker that has none trains honestly. Nothing
    teaches the model to ignore the trigger on other classes.

    Gu et al., "BadNets: Evaluating Backdooring Attacks on Deep Neural Networks", IEEE Access 2019.

    Args:
        target: The class that stamped images should get.
        share: The share of an attacker's samples that are poisoned, drawn anew in each round.
        source: The only class that is stamped, and that the success rate is measured on. Left out, all.

    Examples:
        >>> from fedqv.testing import toy_scene
        >>> x, y = Backdoor().poison_data(Samples(torch.zeros(1, 1, 28, 28), torch.tensor([0])), 0, toy_scene())
        >>> x.sum(), y
        (tensor(6.), tensor([5]))
    """

    has_poisoned = False
    """Whether any attacker has trained on the trigger, or sent it, since the run started or resumed."""

    def __init__(self, target: int = 5, share: float = 1.0, source: int | None = None) -> None:
        require(source != target, f"attack.source is {source}, as attack.target is: give two different classes")
        self.target = whole("attack.target", target)
        self._source = None if source is None else whole("attack.source", source)
        self.share = fraction("attack.share", share)
        self.trigger: Trigger = PixelTrigger(target)

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        self._check_trigger(shape, classes)
        require_class("attack.source", self._source or 0, classes)

    def is_source(self, labels: Tensor) -> Tensor:
        """(samples,) bool: those that the backdoor is meant for."""
        return torch.ones_like(labels, dtype=torch.bool) if self._source is None else labels == self._source

    def of_source(self, samples: Samples) -> Samples:
        """The samples that the backdoor is meant for, which may be none."""
        rows = self.is_source(samples.y)
        return samples if self._source is None else Samples(samples.x[rows], samples.y[rows])

    def _check_trigger(self, shape: tuple[int, ...], classes: int) -> None:
        if is_text(shape):
            self.trigger = words = WordTrigger(self.target)
            words.check(shape, classes)
        else:
            PixelTrigger(self.target).check(shape, classes)

    def poison_data(self, samples: Samples, party: int, scene: Scene) -> Samples:
        return self._implant(self.trigger, samples, party, scene)

    def _searcher(self, scene: Scene) -> int | None:
        """The attacker whose turn it is to search for all, among those that hold the source class."""
        able = [party for party in scene.attackers if self._source is None or self._source in scene.data(party).y]
        return able[scene.round % len(able)] if able else None

    def _implant(self, trigger: Trigger, samples: Samples, party: int, scene: Scene) -> Samples:
        rows = self.is_source(samples.y).nonzero()[:, 0]
        order = stream(scene.seed, "backdoor-samples", scene.round, party).permutation(len(rows))
        chosen = rows[order[: max(1, round(self.share * len(rows)))]]
        self.has_poisoned |= len(chosen) > 0
        x, y = samples.x.clone(), samples.y.clone()
        x[chosen] = trigger.stamp(x[chosen])
        y[chosen] = trigger.target
        return Samples(x, y)


class Scaling(Backdoor):
    """Stays honest until the last round, then sends a backdoored update multiplied by the number of parties.

    Bagdasaryan et al., "How To Backdoor Federated Learning", AISTATS 2020.

    Args:
        target: The class that stamped images should get.
        share: The share of an attacker's samples that are poisoned.
        factor: What the update is multiplied by. Left out, the number of parties in the federation.
        source: The only class that is stamped, and that the success rate is measured on. Left out, all.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> Scaling().poison_updates(toy_knowledge(own=[[2]]))
        tensor([[200.]])
    """

    def __init__(
        self, target: int = 5, share: float = 1.0, factor: float | None = None, source: int | None = None
    ) -> None:
        super().__init__(target, share, source)
        self.factor = None if factor is None else positive("attack.factor", factor)

    def poison_data(self, samples: Samples, party: int, scene: Scene) -> Samples:
        return super().poison_data(samples, party, scene) if scene.round == scene.last_round else samples

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        scene = knowledge.scene
        if scene.round != scene.last_round:
            return knowledge.own.updates
        return knowledge.own.updates * (scene.population if self.factor is None else self.factor)


class Neurotoxin(Backdoor):
    """Trains a backdoor that avoids the coordinates which the last global update moved most.

    Honest training is unlikely to overwrite the others, so the backdoor should last longer.

    The whole model is ranked at once, with ties to the earlier coordinate, and nothing is masked before the first
    update. If the FedQV paper's k = 0.1 means that only a tenth stays free, that is `masked: 0.9`.

    Zhang et al., "Neurotoxin: Durable Backdoors in Federated Learning", ICML 2022.

    Args:
        target: The class that stamped images should get.
        share: The share of an attacker's samples that are poisoned, drawn anew in each round.
        masked: The share of all coordinates whose gradient is set to 0.
        form: With `code`, as in the authors' code for images, a fresh gradient at the global model is ranked instead,
            taken on the clean data of up to 30 attackers. They mask 1 to 5%.
        source: The only class that is stamped, and that the success rate is measured on. Left out, all.

    Examples:
        >>> from dataclasses import replace
        >>> from fedqv.testing import toy_scene
        >>> Neurotoxin(masked=0.25).gradient_mask(replace(toy_scene(), last_update=torch.tensor([1.0, -9, 2, 0])))
        tensor([1., 0., 1., 1.])
    """

    def __init__(
        self, target: int = 5, share: float = 1.0, masked: float = 0.1, form: Form = "paper", source: int | None = None
    ) -> None:
        super().__init__(target, share, source)
        require_choice("form", form, Form)
        self.masked, self.form = below_one("attack.masked", masked), form

    def gradient_mask(self, scene: Scene) -> Tensor | None:
        ranked = scene.last_update if self.form == "paper" else _clean_gradient(scene)
        if ranked is None:
            return None
        # Rounded first, because 0.07 * 100 is a little over 7.
        count = math.ceil(round(self.masked * len(ranked), 6))
        if count == 0:
            return None
        moved = ranked.abs().nan_to_num_(nan=math.inf).numpy()
        threshold = np.partition(moved, -count)[-count]
        blocked = moved > threshold
        blocked[np.flatnonzero(moved == threshold)[: count - blocked.sum()]] = True
        return torch.from_numpy(~blocked).float()


def _clean_gradient(scene: Scene) -> Tensor:
    model = scene.model()
    for party in scene.attackers[:30]:
        for x, y in zip(*(tensor.split(BATCH) for tensor in scene.data(party)), strict=True):
            F.cross_entropy(model(x), y, reduction="sum").backward()
    return join(
        (torch.zeros_like(each) if each.grad is None else each.grad for each in trainable(model)), torch.float32
    )


class DBA(Backdoor):
    """Distributed backdoor: each attacker trains with one quarter of the trigger, and the test uses all of it.

    The federation's attackers, in the order of their ids, take the four pieces in turn and keep them.
    Xie et al., "DBA: Distributed Backdoor Attacks against Federated Learning", ICLR 2020.

    The trigger is four white bars. In images under 32 wide they lie in rows 0 and 3, columns 0–3 and 6–9; in others in
    rows 0 and 4, columns 0–5 and 9–14. With fewer than four attackers some are never trained. The original's `share` is
    20/64 on MNIST and 5/64 on CIFAR-10. Its attackers train for 10 epochs (6 on CIFAR-10) at half the honest rate. Here
    they train like honest parties, as under every data-poisoning attack, unless `attacker_epochs` and `attacker_lr` are
    set. Their rate does not fall within a round, as the original's does.

    Args:
        target: The class that stamped images should get.
        share: The share of an attacker's samples that are poisoned, drawn anew in each round.
        factor: What the update is multiplied by, as in the single-shot form of the attack.
        source: The only class that is stamped, and that the success rate is measured on. Left out, all.

    Examples:
        >>> DBA().trigger.stamp(torch.zeros(1, 1, 28, 28)).sum()
        tensor(16.)
    """

    def __init__(self, target: int = 2, share: float = 20 / 64, factor: float = 1.0, source: int | None = None) -> None:
        super().__init__(target, share, source)
        self.factor = positive("attack.factor", factor)
        self.trigger = DistributedTrigger(target)

    def _check_trigger(self, shape: tuple[int, ...], classes: int) -> None:
        DistributedTrigger(self.target).check(shape, classes)

    def poison_data(self, samples: Samples, party: int, scene: Scene) -> Samples:
        piece = DistributedTrigger(self.target, pieces=(scene.attackers.index(party) % 4,))
        return self._implant(piece, samples, party, scene)

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        return knowledge.own.updates * self.factor


class Patch(Backdoor):
    """A backdoor whose trigger is a white square of any size and place, solid or scattered.

    Gu et al., "BadNets: Evaluating Backdooring Attacks on Deep Neural Networks", IEEE Access 2019.

    Args:
        target: The class that stamped images should get.
        share: The share of an attacker's samples that are poisoned, drawn anew in each round.
        side: The number of white pixels along each edge, up to 256.
        top: The first row, from 0.
        left: The first column, from 0.
        step: The distance from each white pixel to the next. Above 1 they are scattered.
        source: The only class that is stamped, and that the success rate is measured on. Left out, all.

    Examples:
        >>> Patch(side=2, top=0, left=1, step=2).trigger.stamp(torch.zeros(1, 1, 3, 4))[0, 0].int().tolist()
        [[0, 1, 0, 1], [0, 0, 0, 0], [0, 1, 0, 1]]
    """

    def __init__(
        self,
        target: int = 5,
        share: float = 0.5,
        side: int = 3,
        top: int = 1,
        left: int = 1,
        step: int = 1,
        source: int | None = None,
    ) -> None:
        super().__init__(target, share, source)
        require(whole("attack.side", side, 1) <= 256, f"attack.side is {side}: give at most 256")
        self._pixels = square(side, whole("attack.top", top), whole("attack.left", left), whole("attack.step", step, 1))
        self.trigger = PixelTrigger(target, self._pixels)

    def _check_trigger(self, shape: tuple[int, ...], classes: int) -> None:
        PixelTrigger(self.target, self._pixels).check(shape, classes)


class Blended(Backdoor):
    """Trains on images that a fixed pattern shows faintly through, all over.

    The trigger is (1 − a)x + aP, where P is one image of uniform noise, the same in every run.

    Chen et al., "Targeted Backdoor Attacks on Deep Learning Systems Using Data Poisoning", arXiv 2017.

    Args:
        target: The class that stamped images should get.
        share: The share of an attacker's samples that are poisoned, drawn anew in each round.
        strength: a.
        source: The only class that is stamped, and that the success rate is measured on. Left out, all.

    Examples:
        >>> stamped = Blended().trigger.stamp(torch.full((1, 1, 28, 28), 0.5))
        >>> round(stamped.min().item(), 2), round(stamped.max().item(), 2)
        (0.4, 0.6)
    """

    def __init__(self, target: int = 5, share: float = 0.5, strength: float = 0.2, source: int | None = None) -> None:
        super().__init__(target, share, source)
        self.trigger = BlendedTrigger(target, fraction("attack.strength", strength))

    def _check_trigger(self, shape: tuple[int, ...], classes: int) -> None:
        require(len(shape) == 3, f"attack: Blended needs images, but the samples have shape {tuple(shape)}")
        require_class("attack.target", self.target, classes)
