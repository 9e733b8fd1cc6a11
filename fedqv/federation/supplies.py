"""Raw samples that are gathered, augmented and poisoned, in that order, only as training reaches them."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from threading import RLock

import torch
from torch import Tensor

from fedqv.attacks import Attack, LabelFlip
from fedqv.attacks.adaptive.carrier import Carrier
from fedqv.core.errors import PluginError
from fedqv.core.randomness import seeded_globals, stream, stream_key
from fedqv.core.samples import Samples
from fedqv.data import FederatedData
from fedqv.data.augment import CropFlip
from fedqv.local.batches import Rows, Supply, rows_of
from fedqv.local.settings import LocalSettings

Poison = Callable[[int, Samples], Samples]
"""An attacker's `poison_data`, for an epoch and some samples."""

# Transforms and attacks may draw from the global generators, which the fused engine's threads share.
_ONE_AT_A_TIME = RLock()
_MOST_NUMBERS_KEPT = 2**20


def clean_supply(data: FederatedData, source: int | Samples, key: int) -> Supply:
    """A party's samples, or the given ones, augmented afresh in each epoch."""
    if isinstance(source, int):
        size, gather = int(data.sizes[source]), partial(data.party, source)
    else:
        size, gather = len(source.y), partial(rows_of, source)

    def epoch(number: int) -> Callable[[Rows], Samples]:
        augment = _augmentation(data, key, number)
        return lambda rows: augment(gather(rows))

    return Supply(size, math.prod(data.dataset.shape), epoch)


def cropped_supply(data: FederatedData, party: int, key: int, local: LocalSettings) -> Supply | None:
    """`clean_supply` under crop-flip, normalised, to the same bits. None unless a small party trains for epochs.

    It gathers and normalises once for all epochs, as doing so in each adds over a tenth to a small network's step.
    """
    size, numbers, crop = int(data.sizes[party]), math.prod(data.dataset.shape), data.augment
    if not isinstance(crop, CropFlip) or local.steps or size * numbers > _MOST_NUMBERS_KEPT:
        return None

    @cache
    def normalised() -> tuple[Tensor, Tensor, Tensor]:
        x, y = data.party(party)
        return data.normalise(x), y, data.normalise(x.new_zeros(x.shape[1], 1, 1)).flatten()

    def epoch(number: int) -> Callable[[Rows], Samples]:
        (x, y, black), random = normalised(), stream(key, "augmentation", number)
        return lambda rows: Samples(crop.of_rows(x, rows, black, random), torch.from_numpy(y.numpy()[rows]))

    return Supply(size, numbers, epoch)


def poisoned_supply(data: FederatedData, party: int, key: int, poison: Poison, name: str) -> Supply:
    """An attacker's samples, augmented and then poisoned in each epoch, so that no trigger is cropped or mirrored."""

    def version(epoch: int) -> Samples:
        with _ONE_AT_A_TIME, seeded_globals(stream_key(key, "poisoning", epoch)):
            return poison(epoch, _augmentation(data, key, epoch)(data.party(party)))

    first = version(0)
    return _by_epoch(first, lambda epoch: _as_many(version(epoch), first, name) if epoch else first)


def supply_of(versions: Sequence[Samples], name: str) -> Supply:
    """Poisoned samples that are there already. The epochs take the versions in turn."""
    versions = [_as_many(version, versions[0], name) for version in versions]
    return _by_epoch(versions[0], lambda epoch: versions[epoch % len(versions)])


def poisons_each_sample_alike(attack: Attack) -> bool:
    """Whether it can poison just the rows that are used. Most attacks choose among all of an attacker's samples."""
    hook = getattr(attack.poison_data, "__func__", None)
    if isinstance(attack, Carrier) and hook is Carrier.poison_data:
        return poisons_each_sample_alike(attack.attack)
    return hook in (Attack.poison_data, LabelFlip.poison_data)


def _augmentation(data: FederatedData, key: int, epoch: int) -> Callable[[Samples], Samples]:
    if (augment := data.augment) is None:
        return lambda samples: samples
    random = stream(key, "augmentation", epoch)

    def augmented(samples: Samples) -> Samples:
        with _ONE_AT_A_TIME:
            return Samples(augment(samples.x, random), samples.y)

    return augmented


def _by_epoch(first: Samples, version: Callable[[int], Samples]) -> Supply:
    return Supply(len(first.y), first.x[0].numel(), lambda epoch: partial(rows_of, version(epoch)))


def _as_many(version: Samples, first: Samples, name: str) -> Samples:
    if len(version.y) != len(first.y):
        raise PluginError(f"{name}.poison_data must return as many samples in every epoch of a round")
    return version
