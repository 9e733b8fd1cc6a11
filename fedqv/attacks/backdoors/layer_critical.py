"""Layer-wise poisoning."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from itertools import count

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedqv.attacks._crafting import from_every_attacker, joined, usable
from fedqv.attacks.backdoors._fitting import descend_as_a_party, doubled_loss, success
from fedqv.attacks.backdoors.stamped import Backdoor
from fedqv.attacks.base import Knowledge, Scene
from fedqv.attacks.training import TrainingAttack
from fedqv.core import geometry
from fedqv.core.arguments import fraction, positive
from fedqv.core.reports import Reports
from fedqv.core.samples import Samples
from fedqv.models.flat import flatten, trainable, write

_GOOD_ENOUGH, _HELD_OUT = 0.9, 4


class LayerCritical(TrainingAttack, Backdoor):
    """Poisons only the few tensors that a backdoor depends on, and sends the attackers' clean mean in the others.

    One attacker trains a clean model to 90% local accuracy, for at most `local.epochs`, and a copy for one more epoch
    on batches doubled with stamped images. Tensors are ranked by the success that the copy loses without each, on a
    held-out quarter. The fewest that give the clean model τ of that success are chosen. In those, all send λu +
    max(0, 1 − λ)ū, where ū is their clean mean. u is the update of a second backdoored model, which that attacker
    trains from the global one on doubled batches for all local epochs. The trigger is `Backdoor`'s.

    The authors rank with a fixed rate of 0.1 and batches of 64; we take the run's own, which suit its model.

    Zhuang et al., "Backdoor Federated Learning by Poisoning Backdoor-Critical Layers", ICLR 2024.

    Args:
        target: The class that stamped images should get.
        tau: τ. Without a rehearsal the authors take 0.8.
        strength: λ. On CIFAR-10 they take 1.
        rehearse: Drop the last tensor while a copy of the server rejects the result among the attackers' clean updates.
        source: The only class that is stamped, and that the success rate is measured on. Left out, all.

    Examples:
        >>> LayerCritical().craft(torch.tensor([8.0, 8.0]), torch.tensor([2.0, 2.0]), [slice(1, 2)])
        tensor([2., 5.])
    """

    needs_copy_of_rule = True
    results_version = 1

    def __init__(
        self,
        target: int = 5,
        tau: float = 0.95,
        strength: float = 0.5,
        rehearse: bool = True,
        source: int | None = None,
    ) -> None:
        super().__init__(target, source=source)
        self.tau, self.strength = fraction("attack.tau", tau), positive("attack.strength", strength)
        self.rehearse = rehearse
        self._backdoored, self._critical = torch.zeros(()), list[int]()  # Of this round alone.

    def begin_round(self, scene: Scene) -> None:
        if (party := self._searcher(scene)) is None:
            return
        x, y = data = scene.data(party)
        order = torch.randperm(len(y))
        held, own = (Samples(x[rows], y[rows]) for rows in order.tensor_split([max(1, len(y) // _HELD_OUT)]))
        clean = self._clean_model(own, party, scene)
        dirty = self._poisoned(copy.deepcopy(clean), scene.batches(own, party, 1), scene)
        self._critical = self.critical_tensors(clean, dirty, self.of_source(held))
        sent = self._poisoned(scene.model(), scene.batches(data, party, None), scene)
        self._backdoored = flatten(sent).parameters - scene.global_model

    def critical_tensors(self, clean: nn.Module, dirty: nn.Module, held_out: Samples) -> list[int]:
        """The numbers of the chosen tensors, from the most critical down."""

        def success_with(base: nn.Module, donor: nn.Module, numbers: list[int]) -> float:
            mixed = copy.deepcopy(base).train()  # An adapter that merges on eval() must be written to unmerged.
            for number in numbers:
                write([trainable(mixed)[number]], trainable(donor)[number].detach().flatten())
            return success(mixed, self.trigger, held_out)

        ranked = sorted(range(len(trainable(clean))), key=lambda number: success_with(dirty, clean, [number]))
        wanted = self.tau * success(dirty, self.trigger, held_out)
        firsts = (ranked[:length] for length in range(1, len(ranked)))
        return next((chosen for chosen in firsts if success_with(clean, dirty, chosen) >= wanted), ranked)

    def poison_data(self, samples: Samples, party: int, scene: Scene) -> Samples:
        return samples

    def craft(self, backdoored: Tensor, mean: Tensor, chosen: list[slice]) -> Tensor:
        """(d,): the clean mean, with the backdoored update mixed into the chosen columns."""
        update = mean.clone()
        for columns in chosen:
            update[columns] = self.strength * backdoored[columns] + max(0, 1 - self.strength) * mean[columns]
        return update

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        own = usable(knowledge.own)
        if not (len(own) and self._critical and self._backdoored.isfinite().all()):
            return knowledge.own.updates
        mean, chosen = geometry.mean(own.updates).float(), [own.layer_columns()[number] for number in self._critical]
        while (
            self.rehearse
            and len(chosen) > 1
            and _is_rejected(self.craft(self._backdoored, mean, chosen), own, knowledge)
        ):
            chosen.pop()
        self.has_poisoned = True
        return from_every_attacker(self.craft(self._backdoored, mean, chosen), knowledge)

    def _poisoned(self, model: nn.Module, batches: Iterable[Samples], scene: Scene) -> nn.Module:
        def doubled(x: Tensor, y: Tensor) -> Tensor:
            return doubled_loss(model, self.trigger, Samples(x, y), self.of_source(Samples(x, y)))

        descend_as_a_party(model.train(), doubled, batches, scene.local)
        return model

    def _clean_model(self, samples: Samples, party: int, scene: Scene) -> nn.Module:
        model, local = scene.model(), scene.local
        for _ in range(local.epochs):
            batches = scene.batches(samples, party, 1)
            descend_as_a_party(model.train(), lambda x, y: F.cross_entropy(model(x), y), batches, local)
            with torch.no_grad():
                if (model.eval()(samples.x).argmax(dim=1) == samples.y).double().mean() >= _GOOD_ENOUGH:
                    break
        return model


def _is_rejected(update: Tensor, clean: Reports, knowledge: Knowledge) -> bool:
    newcomer = torch.tensor([next(party for party in count() if party not in clean.parties)])
    trial = replace(clean.select(torch.arange(1)), updates=update[None], scores=knowledge.score(update[None]))
    weights = knowledge.probe(joined(replace(trial, parties=newcomer), clean)).weights
    return weights is not None and not weights[0]
