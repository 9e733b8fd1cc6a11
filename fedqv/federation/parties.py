"""A round's local training, for honest parties and attackers alike."""

import time
from collections.abc import Callable
from dataclasses import dataclass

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
from fedqv.local.engine import Job, Trained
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
        by_engine = ~self._trains_apart(round)
        parties, acting = torch.tensor(round.parties)[by_engine], round.acting[by_engine]
        mask = self.adversary.gradient_mask(round.scene) if acting.any() else None

        def job(party: int, attacks: bool) -> Job:
            samples = self.data.party(party)
            if not attacks:
                return self._job([samples], "party", round, party)
            versions = self.adversary.poisoned_versions(samples, party, round.scene, self.settings.local.epochs)
            return self._job(versions, "party", round, party, mask)

        return list(map(job, parties.tolist(), acting.tolist()))

    def train(self, round: Round, jobs: list[Job]) -> Tensor:
        """(n, d): the updates, clipped and noised as the privacy settings ask. The rest is noted in `round`."""
        trained = self._trained_models(round, jobs)
        round.losses, round.counters = trained.losses, trained.counters
        round.buffers = SentBuffers(round.start.buffers, trained.buffers)
        updates = trained.parameters.sub_(round.start.parameters)
        return protect(updates, torch.tensor(round.parties), self.settings.privacy, self.settings.seed, round.number)

    def server_update(self, round: Round, samples: Samples) -> Tensor:
        """(d,): what the server gets by training on its samples as a party would."""
        return self._run(round.start, [self._job([samples], "server", round)]).parameters[0] - round.start.parameters

    def _trains_apart(self, round: Round) -> Tensor:
        """(n,) bool: the attackers who have a training of their own."""
        return round.acting & self.adversary.trains_itself

    def _trained_models(self, round: Round, jobs: list[Job]) -> Trained:
        apart = self._trains_apart(round)
        rows = [self._run_until_settled(round, jobs)] if jobs else []
        round.logged = local_means(self.engine.logged, round.acting[~apart])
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

    def _job(self, versions: list[Samples], who: str, round: Round, party: int = 0, mask: Tensor | None = None) -> Job:
        key = stream_key(self.settings.seed, f"{who} training", round.number, party)
        x, y = versions[0] if len(versions) == 1 else map(torch.cat, zip(*versions, strict=True))
        return Job(Samples(self.data.normalise(x), y), key, mask, len(versions))

    def _run(self, start: FlatModel, jobs: list[Job]) -> Trained:
        began = time.perf_counter()
        with blame(f"the model {self.settings.model.class_path}"):
            trained = self.engine.train(start, jobs)
        self.seconds += time.perf_counter() - began
        return trained
