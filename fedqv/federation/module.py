"""The federation, as a LightningModule: one epoch is one round."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn

from fedqv._internal.plugins.blame import blame
from fedqv._internal.plugins.fingerprint import is_built_in
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.server import Server
from fedqv.aggregators.wrappers.base import prepare_broadcast
from fedqv.attacks.base import Scene
from fedqv.config.settings import Settings
from fedqv.core.randomness import seed_globals, stream_key
from fedqv.core.reports import Outcome, Reports, similarity_scores
from fedqv.core.samples import Samples
from fedqv.data import FederatedData
from fedqv.federation.adversary import Adversary
from fedqv.federation.attackers_means import AttackersMeans
from fedqv.federation.evaluation import Evaluation, measured_trigger
from fedqv.federation.extra_metrics import ExtraMetrics
from fedqv.federation.local_training import LocalTraining, restore_unsaved
from fedqv.federation.rows import Row, local_means, round_summary, vote_rows
from fedqv.federation.sampling import choose_attackers, sample_parties
from fedqv.local.engine import Engine, Job, Trained
from fedqv.models.flat import FlatModel, SentBuffers, flatten, load_flat, send_with_buffers, trainable
from fedqv.models.handling import duplicate
from fedqv.privacy import protect

_OF_THE_TEST_SET = ("asr_untriggered", "collapsed")
_EXTREMES = (torch.zeros, torch.ones)


class Federation(LightningModule):
    """Trains a round's parties in `training_step`; the aggregator, a callback, then calls `adopt`.

    Callbacks find the global model in `model`, and from `on_train_epoch_end` on the round's figures in
    `trainer.callback_metrics`.
    """

    def __init__(
        self, settings: Settings, data: FederatedData, model: nn.Module, engine: Engine, aggregator: Aggregator
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.settings, self.data, self.model, self.engine, self.aggregator = settings, data, model, engine, aggregator
        self.local_training = LocalTraining(engine, model, settings.local)
        self.adversary = Adversary(
            settings.attack.build(), choose_attackers(settings), settings.attack_window, settings.attack_every
        )
        self.adversary.prepare(data)
        trigger = measured_trigger(self.adversary.attack, data.dataset.shape, data.dataset.classes)
        self.extra_metrics = ExtraMetrics(settings.metrics, data.dataset.classes)

        def evaluation(samples: Samples) -> Evaluation:
            return Evaluation(samples, data.normalise, trigger, self.extra_metrics, self.adversary.victims(samples))

        self.testing = evaluation(data.test)
        self.validating = None if data.validation is None else evaluation(data.validation)
        self.unpoisoned: FlatModel | None = None
        self.last_update: Tensor | None = None
        self.train_seconds = 0.0
        self.metrics_row: Row = {}
        self.vote_rows: list[Row] = []

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # It never sees a gradient. Its steps advance `global_step`, without which ModelCheckpoint saves nothing.
        return torch.optim.SGD(trainable(self.model), lr=0.0)

    def training_step(self, batch: Any, batch_idx: int) -> dict[str, Any]:
        """One round, up to the reports. The aggregator screens them, and `on_train_batch_end` evaluates and logs."""
        start, scene = self._begin_round()
        parties = sample_parties(self.settings, scene.round, self.adversary.attackers)
        acting = self.adversary.acting(parties, scene.round)
        self.adversary.begin_round(scene, acting)
        start, trained = self._train_parties(start, parties, acting, scene)
        reports = self._honest_reports(scene.round, parties, start, trained)
        reports = self.adversary.rewrite(reports, acting, scene, self.aggregator)
        self._end_training(reports, trained)
        return {"reports": reports}

    def adopt(self, outcome: Outcome) -> None:
        """Write the aggregator's decision into the global model."""
        self._outcome = outcome
        if outcome.empty:
            return
        start = flatten(self.model)
        update = outcome.update.detach().to("cpu", torch.float32) * self.settings.server_lr
        buffers = self._sent_buffers.adopted(outcome.buffers)
        load_flat(self.model, FlatModel(start.parameters + update, buffers, self._counters.amax(dim=0)))
        if update.any():
            self.last_update = update

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        parties = self._claims.parties.tolist()
        malicious, acting = self.adversary.among(parties), self.adversary.acting(parties, self._claims.round)
        self.vote_rows = vote_rows(self._claims, self._outcome, malicious)
        row = {"round": self._claims.round, **self.evaluate(), **round_summary(self._outcome, acting, self._losses)}
        with blame(f"{type(self.aggregator).__name__}.metrics"):
            row |= {name: float(value) for name, value in self.aggregator.metrics().items() if name not in row}
        self.metrics_row = row = row | self._local_row
        self.trainer.callback_metrics.update({name: torch.tensor(float(value)) for name, value in row.items()})
        for logger in self.loggers:
            logger.log_metrics(row, step=self._claims.round)

    def evaluate(self) -> Row:
        """The global model on the test set, and on the validation split if there is one."""
        self.local_training.to_training()
        model, attack, engine = flatten(self.model), self.adversary.payload, self.local_training
        if attack.trigger is not None and (self.adversary.learns_trigger or not is_built_in(type(attack))):
            for evaluation in filter(None, (self.testing, self.validating)):
                evaluation.follow(attack.trigger)
        with blame(f"the model {self.settings.model.class_path}"):
            measures = self.testing(engine, model)
            if self.adversary.learns_trigger:
                measures["asr_unpoisoned"] = self.testing(engine, self.unpoisoned or model)["asr"]
            if self.validating is not None:
                held_out = self.validating(engine, model)
                measures |= {f"val_{name}": held_out[name] for name in held_out if name not in _OF_THE_TEST_SET}
        return measures

    def on_train_epoch_end(self) -> None:
        # A callback may have left the model in evaluation mode, and a checkpoint must not hold merged adapters.
        self.local_training.to_training()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["federation"] = {
            "attack": self.adversary.attack.state_dict(),
            "last_update": self.last_update,
            "train_seconds": self.train_seconds,
        } | ({} if self.unpoisoned is None else {"unpoisoned": tuple(self.unpoisoned)})
        checkpoint["federation"] |= self.local_training.unsaved_state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        state = checkpoint["federation"]
        restore_unsaved(self.model, state)
        self.adversary.attack.load_state_dict(state["attack"])
        self.last_update, self.train_seconds = state["last_update"], state["train_seconds"]
        self.unpoisoned = FlatModel(*state["unpoisoned"]) if "unpoisoned" in state else None

    def _begin_round(self) -> tuple[FlatModel, Scene]:
        round = self.current_epoch + 1
        # fedqv itself never draws from the global generators, but plug-ins do.
        seed_globals(stream_key(self.settings.seed, "plug-ins", round))
        self.local_training.to_training()
        prepare_broadcast(self.aggregator, partial(self._server, round), self._change_model)
        start = flatten(self.model)
        if self.adversary.learns_trigger and round == self.adversary.first_round:
            self.unpoisoned = start
        self._means = AttackersMeans(self.settings, self.data, self.model, self.adversary.attackers, round)
        return start, Scene(
            round=round,
            last_round=self.adversary.last_round,
            seed=self.settings.seed,
            population=self.settings.data.parties,
            attackers=self.adversary.attackers,
            classes=self.data.dataset.classes,
            global_model=start.parameters.clone(),
            last_update=self.last_update,
            model=self._means.model,
            data=self._means.data,
            batches=self._means.batches,
            local=self.settings.local,
            server_lr=self.settings.server_lr,
        )

    def _change_model(self, change: Tensor) -> None:
        start = flatten(self.model)
        load_flat(self.model, start._replace(parameters=start.parameters + change))

    def _train_parties(
        self, start: FlatModel, parties: list[int], acting: Tensor, scene: Scene
    ) -> tuple[FlatModel, Trained]:
        """The engine trains all but the attackers who have a training of their own. The start may gain buffers."""
        ids, apart = torch.tensor(parties), acting & self.adversary.trains_itself
        jobs = self._jobs(ids[~apart].tolist(), acting[~apart], scene)
        rows = [self._train(start, jobs)] if jobs else []
        while jobs and self.local_training.moved:
            start = self._send_with_buffers(self.local_training.moved)
            rows = [self._train(start, jobs)]
        if jobs:
            self.local_training.keep_attributes()
        self._local_row = local_means(self.local_training.logged, acting[~apart])
        if not apart.any():
            return start, rows[0]
        rows += [self.adversary.train(self._means, party, scene) for party in ids[apart].tolist()]
        order = apart.argsort(stable=True).argsort()
        return start, Trained(*(torch.cat(column)[order] for column in zip(*rows, strict=True)))

    def _send_with_buffers(self, names: set[str]) -> FlatModel:
        """Frozen parameters turn out to change in training, as a running average does, so parties must send them."""
        if self.unpoisoned is not None:
            earlier = duplicate(self.model)
            load_flat(earlier, self.unpoisoned)
            send_with_buffers(earlier, names)
            self.unpoisoned = flatten(earlier)
        send_with_buffers(self.model, names)
        return flatten(self.model)

    def _jobs(self, parties: list[int], acting: Tensor, scene: Scene) -> list[Job]:
        mask = self.adversary.gradient_mask(scene) if acting.any() else None

        def job(party: int, attacks: bool) -> Job:
            samples = self.data.party(party)
            if not attacks:
                return self._job([samples], "party", scene.round, party)
            versions = self.adversary.poisoned_versions(samples, party, scene, self.settings.local.epochs)
            return self._job(versions, "party", scene.round, party, mask)

        return list(map(job, parties, acting.tolist()))

    def _job(self, versions: list[Samples], who: str, round: int, party: int = 0, mask: Tensor | None = None) -> Job:
        key = stream_key(self.settings.seed, f"{who} training", round, party)
        x, y = versions[0] if len(versions) == 1 else map(torch.cat, zip(*versions, strict=True))
        return Job(Samples(self.data.normalise(x), y), key, mask, len(versions))

    def _train(self, start: FlatModel, jobs: list[Job]) -> Trained:
        began = time.perf_counter()
        with blame(f"the model {self.settings.model.class_path}"):
            trained = self.local_training.train(start, jobs)
        self.train_seconds += time.perf_counter() - began
        return trained

    def _honest_reports(self, round: int, parties: list[int], start: FlatModel, trained: Trained) -> Reports:
        ids, self._sent_buffers = torch.tensor(parties), SentBuffers(start.buffers, trained.buffers)
        updates = trained.parameters.sub_(start.parameters)
        updates = protect(updates, ids, self.settings.privacy, self.settings.seed, round)
        return Reports(
            updates=updates,
            sizes=self.data.sizes[ids].double(),
            scores=similarity_scores(updates, start.parameters, self.aggregator.similarity),
            parties=ids,
            global_model=start.parameters.clone(),
            round=round,
            seed=self.settings.seed,
            buffers=self._sent_buffers.reported,
            layers=tuple(parameter.numel() for parameter in trainable(self.model)),
            server_update=self._server_update(round, start),
            server=self._server(round),
        )

    def _server(self, round: int) -> Server:
        black_and_white = self.data.normalise(torch.stack([make(self.data.dataset.shape) for make in _EXTREMES]))
        return Server(partial(duplicate, self.model), self._server_samples, round, self.settings.seed, black_and_white)

    def _server_samples(self) -> Samples | None:
        samples = self.data.server
        return None if samples is None else Samples(self.data.normalise(samples.x), samples.y.clone())

    def _server_update(self, round: int, start: FlatModel) -> Tensor | None:
        if not self.aggregator.needs_server_update or self.data.server is None:
            return None
        return self._train(start, [self._job([self.data.server], "server", round)]).parameters[0] - start.parameters

    def _end_training(self, reports: Reports, trained: Trained) -> None:
        # The log keeps its own copy of the claims, whatever the aggregator does to the reports.
        claims = replace(reports, updates=torch.empty(len(reports), 0), buffers=None)
        self._claims = claims.select(torch.arange(len(reports)))
        self._losses, self._counters = trained.losses, trained.counters
        optimizer: Any = self.optimizers()
        optimizer.step()
