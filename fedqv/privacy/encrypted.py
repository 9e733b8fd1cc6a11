"""A rule run on encrypted updates, with both sides of the protocol simulated in one process."""

import math
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.quadratic.vote import FedQV
from fedqv.aggregators.weighted import Claims, WeightedMean, checked_weighing
from fedqv.core.errors import ConfigError, require
from fedqv.core.reports import Outcome, Reports
from fedqv.privacy.ckks import LIMIT, SMALLEST_WEIGHT, PartySide, ServerSide, load_tenseal
from fedqv.privacy.settings import PrivacySettings

_COSTS = ("encrypt_seconds", "server_seconds", "decrypt_seconds", "upload_bytes", "download_bytes", "too_few_voters")


def secure(aggregator: Aggregator, settings: PrivacySettings) -> Aggregator:
    """The aggregator itself, or with `settings.encrypted` one that runs it on ciphertexts."""
    if not settings.encrypted:
        return aggregator
    reason = aggregator.reads_updates() if isinstance(aggregator, WeightedMean) else "it is not a WeightedMean"
    if reason is not None or not isinstance(aggregator, WeightedMean):
        raise ConfigError(
            f"privacy.encrypted hides single updates, but {type(aggregator).__name__} must see them: {reason}; "
            "switch encryption off, or use a rule that weighs sizes and reported scores alone, such as FedQV or FedAvg"
        )
    load_tenseal()
    return Encrypted(aggregator, settings.min_voters)


class Encrypted(Aggregator):
    """A weighted mean that the server forms from ciphertexts, knowing only ids, sizes and scores."""

    averages_buffers = True

    def __init__(self, rule: WeightedMean, min_voters: int) -> None:
        self.rule = rule
        self.min_voters = min_voters
        self.similarity = rule.similarity
        self._sides: tuple[PartySide, ServerSide] | None = None
        self._costs = dict.fromkeys(_COSTS, 0.0)

    def check(self, per_round: int) -> None:
        require(
            per_round >= self.min_voters,
            f"privacy.min_voters is {self.min_voters} but per_round is {per_round}, so every round would be skipped; "
            "lower the first or raise the second",
        )
        self.rule.check(per_round)
        if isinstance(self.rule, FedQV) and self.rule.on_empty == "keep" and 0 < per_round - 2 < self.min_voters:
            warnings.warn(
                f"under FedQV at most {per_round - 2} of {per_round} parties vote, fewer than privacy.min_voters = "
                f"{self.min_voters}, so rounds will be skipped; raise per_round or lower the minimum",
                stacklevel=2,
            )

    def __call__(self, reports: Reports) -> Outcome:
        self._costs = dict.fromkeys(_COSTS, 0.0)
        # A party whose values do not fit the encoding has nothing to send, like one that diverged.
        fits = [bool((self._plaintext(reports, row).abs() <= LIMIT).all()) for row in range(len(reports))]
        scores = torch.where(torch.tensor(fits, dtype=torch.bool), reports.scores, math.nan)
        return super().__call__(replace(reports, scores=scores))

    def aggregate(self, reports: Reports) -> Outcome:
        party_side, server_side = self._keys()
        with self._timed("server_seconds"):
            weighing = checked_weighing(self.rule, Claims.of(reports))
        weights = weighing.weights * (weighing.weights >= SMALLEST_WEIGHT)
        if 0 < int(weights.count_nonzero()) < self.min_voters:
            self._costs["too_few_voters"] = 1.0
            weights = torch.zeros_like(weights)

        # Everyone sends, vote or no vote: asking only the voters would tell each party how it fared.
        for row, weight in enumerate(weights.tolist()):
            with self._timed("encrypt_seconds"):
                ciphertext = party_side.encrypt(self._plaintext(reports, row).numpy())
            self._costs["upload_bytes"] += sum(map(len, ciphertext))
            if weight:
                with self._timed("server_seconds"):
                    server_side.add(ciphertext, weight)
        if not weights.any():
            return Outcome(torch.zeros_like(reports.global_model), weights, weighing.details)

        with self._timed("server_seconds"):
            total = server_side.release()
        self._costs["download_bytes"] = float(sum(map(len, total)))
        with self._timed("decrypt_seconds"):
            mean = torch.from_numpy(party_side.decrypt(total))
        columns = len(reports.global_model)
        return Outcome(mean[:columns], weights, weighing.details, mean[columns:])

    def standing(self, reports: Reports) -> dict[str, Tensor]:
        return self.rule.standing(reports)

    def metrics(self) -> dict[str, float]:
        return self.rule.metrics() | self._costs

    def state_dict(self) -> dict[str, Any]:
        return self.rule.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rule.load_state_dict(state_dict)

    def __getstate__(self) -> dict[str, Any]:
        # No key is ever copied or saved. Nothing stays encrypted between rounds, so a copy makes its own.
        return super().__getstate__() | {"_sides": None}

    def _keys(self) -> tuple[PartySide, ServerSide]:
        if self._sides is None:
            party_side = PartySide()
            self._sides = party_side, ServerSide(party_side.public_context())
        return self._sides

    @staticmethod
    def _plaintext(reports: Reports, row: int) -> Tensor:
        return (
            reports.updates[row] if reports.buffers is None else torch.cat([reports.updates[row], reports.buffers[row]])
        )

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        start = time.process_time()
        yield
        self._costs[name] += time.process_time() - start
