"""A round's local training, for honest parties and attackers alike."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from fedqv._internal.plugins.blame import blame
from fedqv.config.settings import Settings
from fedqv.core.randomness import stream_key
from fedqv.core.samples import Samples
from fedqv.data import FederatedData
from fedqv.federation.adversary import Adversary
from fedqv.federation.local_training import LocalTraining
from fedqv.federation.round import Round
from fedqv.federation.rows import local_means
from fedqv.federation.schedule import honest_training
from fedqv.federation.shortcuts import as_updates
from fedqv.federation.supplies import (
    clean_supply,
    cropped_supply,
    poisoned_supply,
    poisons_each_sample_alike,
    supply_of,
)
from fedqv.local.batches import Supply
from fedqv.local.engine import Job, Trained
from fedqv.local.settings import LocalSettings
from fedqv.models.flat import FlatModel, SentBuffers
from fedqv.privacy import protect


@dataclass(eq=False, repr=False)
class Parties:
    """Turns the parties' data into jobs for the engine, and the trained models into updates."""

    settings: Settings
    data: FederatedData
    engine: LocalTraining
    adversary: Adversary
    send_with_buffers: Callable[[set[str]], FlatModel]
    """Counts these frozen parameters among the global model's buffers, and returns that model."""
    seconds: float = 0.0
    """Spent in the engine so far."""

    def jobs(self, round: Round) -> list[Job]:
        """One for each party that the engine trains. The attackers' data is poisoned."""
        by_engine = ~self._trains_apart(round) & ~round.idle
        parties, acting = torch.tensor(round.parties)[by_engine], round.acting[by_engine]
        mask = self.adversary.gradient_mask(round.scene) if acting.any() else None
        honest, own = honest_training(self.settings, round.number), round.means.local

        def job(party: int, attacks: bool) -> Job:
            key = round.means.key(party)
            if attacks:
                return self._job(self._poisoned(party, round, own), key, own, mask)
            if cropped := cropped_supply(self.data, party, key, honest):
                return Job(cropped, key, None, honest)
            return self._job(self._clean(party, key, honest), key, honest)

        return list(map(job, parties.tolist(), acting.tolist()))

    def train(self, round: Round, jobs: list[Job]) -> Tensor:
        """(n, d): the updates, clipped and noised as the privacy settings ask. The rest is noted in `round`."""
        trained = self._trained_models(round, jobs)
        rows = ((~round.idle).cumsum(0) - 1).clamp(min=0)  # An idle attacker's loss is never read.
        round.losses, round.counters = trained.losses[rows], trained.counters
        round.buffers = SentBuffers(round.start.buffers, trained.buffers[rows])
        updates = as_updates(trained.parameters, round.start.parameters, round.idle)
        return protect(updates, torch.tensor(round.parties), self.settings.privacy, self.settings.seed, round.number)

    def server_update(self, round: Round, samples: Samples) -> Tensor:
        """(d,): what the server gets by training on its samples as a party would."""
        key = stream_key(self.settings.seed, "server training", round.number)
        local = honest_training(self.settings, round.number)
        job = self._job(self._clean(samples, key, local), key, local)
        return self._run(round.start, [job]).parameters[0] - round.start.parameters

    def _trains_apart(self, round: Round) -> Tensor:
        """(n,) bool: the attackers who have a training of their own."""
        return round.acting & self.adversary.trains_itself

    def _trained_models(self, round: Round, jobs: list[Job]) -> Trained:
        apart = self._trains_apart(round)
        rows = [self._run_until_settled(round, jobs)] if jobs else []
        round.logged = local_means(self.engine.logged, round.acting[~apart & ~round.idle])
        if self.settings.local.lr_scheduler:
            round.logged["lr"] = honest_training(self.settings, round.number).lr
        if not apart.any():
            return rows[0]
        attackers = torch.tensor(round.parties)[apart].tolist()
        rows += [self.adversary.train(round.means, party, round.scene) for party in attackers]
        order = apart.argsort(stable=True).argsort()
        return Trained(*(torch.cat(column)[order] for column in zip(*rows, strict=True)))

    def _run_until_settled(self, round: Round, jobs: list[Job]) -> Trained:
        """Frozen parameters may turn out to change in training, as a running average does. Parties must send those."""
        trained = self._run(round.start, jobs)
        while self.engine.moved:
            round.start = self.send_with_buffers(self.engine.moved)
            trained = self._run(round.start, jobs)
        self.engine.keep_attributes()
        return trained

    def _is_drawn(self, local: LocalSettings) -> bool:
        """Whether samples are made as the steps need them, in place of once for all epochs."""
        return local.steps is not None or self.data.augment is not None

    def _clean(self, source: int | Samples, key: int, local: LocalSettings) -> Samples | Supply:
        if self._is_drawn(local):
            return clean_supply(self.data, source, key)
        return self.data.party(source) if isinstance(source, int) else source

    def _poisoned(self, party: int, round: Round, local: LocalSettings) -> Samples | Supply:
        attack, key = self.adversary.attack, round.means.key(party)
        poison, name = partial(self.adversary.poison_in_epoch, party, round.scene), type(attack).__name__
        if self._is_drawn(local) and poisons_each_sample_alike(attack):
            return clean_supply(self.data, party, key).then(partial(poison, 0))
        if self.data.augment is not None or (local.steps and attack.poisons_each_epoch):
            return poisoned_supply(self.data, party, key, poison, name)
        samples = self.data.party(party)
        versions = [poison(epoch, samples) for epoch in range(local.epochs if attack.poisons_each_epoch else 1)]
        return supply_of(versions, name) if local.steps or len(versions) > 1 else versions[0]

    def _job(self, source: Samples | Supply, key: int, local: LocalSettings, mask: Tensor | None = None) -> Job:
        def normalised(samples: Samples) -> Samples:
            return Samples(self.data.normalise(samples.x), samples.y)

        return Job(source.then(normalised) if isinstance(source, Supply) else normalised(source), key, mask, local)

    def _run(self, start: FlatModel, jobs: list[Job]) -> Trained:
        began = time.perf_counter()
        with blame(f"the model {self.settings.model.class_path}"):
            trained = self.engine.train(start, jobs)
        self.seconds += time.perf_counter() - began
        return trained
