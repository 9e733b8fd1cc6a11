"""Steps that rework the updates before another rule sees them."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from fedqv.aggregators.arguments import whole
from fedqv.aggregators.averages import FixedWeights
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.matrix import clip_factors, lowest, mixed, norms, squared_distances, weighted_sum
from fedqv.aggregators.weighted import Claims, WeightedMean, checked_weighing
from fedqv.errors import ConfigError, require
from fedqv.randomness import stream
from fedqv.reports import Outcome, Reports
from fedqv.voting import shares


class _Wrapper(Aggregator):
    """Passes everything but `aggregate` through to the rule inside."""

    def __init__(self, rule: Aggregator | None) -> None:
        require(
            rule is None or isinstance(rule, Aggregator),
            f"{type(self).__name__}.rule must be an aggregator, such as Median(), not {rule!r}",
        )
        self.rule = FixedWeights() if rule is None else rule
        self.similarity = self.rule.similarity
        self.needs_server_update = self.rule.needs_server_update

    def check(self, per_round: int) -> None:
        self.rule.check(per_round)

    def metrics(self) -> dict[str, float]:
        return self.rule.metrics()

    def standing(self, reports: Reports) -> dict[str, Tensor]:
        return self.rule.standing(reports)

    def state_dict(self) -> dict[str, Any]:
        return self.rule.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rule.load_state_dict(state_dict)

    def _on_mixtures(self, reports: Reports, mixing: Tensor) -> Outcome:
        """The rule's outcome on mixtures of the models, with each mixture's weight passed on to its ingredients."""
        buffers = None if reports.buffers is None else mixed(reports.buffers.double(), mixing)
        outcome = self.rule(replace(reports, updates=mixed(reports.updates, mixing), buffers=buffers))
        if outcome.weights is None:
            return outcome
        return replace(outcome, weights=(outcome.weights[:, None] * mixing).sum(dim=0))


class NNM(_Wrapper):
    """Before another rule: replaces each update by the mean of its nearest ones.

    Nearest-neighbour mixing over n − f updates, itself included; at least itself if screening leaves f or fewer.
    Allouah et al., "Fixing by Mixing: A Recipe for Optimal Byzantine ML under Heterogeneity", 2023.

    Args:
        f: The number of attackers assumed in a round.
        rule: What aggregates the mixtures. Left out, the plain mean.
    """

    def __init__(self, f: int = 1, rule: Aggregator | None = None) -> None:
        super().__init__(rule)
        self.f = whole("NNM.f", f)

    def check(self, per_round: int) -> None:
        require(
            per_round > self.f,
            f"NNM with f = {self.f} needs more than f updates a round, not {per_round}; lower f or raise per_round",
        )
        super().check(per_round)

    def aggregate(self, reports: Reports) -> Outcome:
        count = max(1, len(reports) - self.f)
        squared = squared_distances(reports.updates).fill_diagonal_(-1)
        return self._on_mixtures(reports, torch.stack([shares(lowest(row, count, reports.parties)) for row in squared]))


class Bucketing(_Wrapper):
    """Before another rule: averages the updates in random groups.

    The rule sees ⌈n/size⌉ reports, each with its members' summed size, their mean score and the id of one of them.
    Karimireddy et al., "Byzantine-Robust Learning on Heterogeneous Datasets via Bucketing", 2022.

    Args:
        size: The updates in a bucket; the last may hold fewer.
        rule: What aggregates the buckets. Left out, the plain mean.
    """

    def __init__(self, size: int = 2, rule: Aggregator | None = None) -> None:
        super().__init__(rule)
        self.size = whole("Bucketing.size", size, least=1)

    def check(self, per_round: int) -> None:
        buckets = math.ceil(per_round / self.size)
        try:
            super().check(buckets)
        except ConfigError as error:
            raise ConfigError(
                f"Bucketing.size = {self.size} turns {per_round} updates into {buckets}: {error}"
            ) from None

    def aggregate(self, reports: Reports) -> Outcome:
        count = len(reports)
        shuffle = stream(reports.seed, "bucketing", reports.round).permutation(count)
        order = reports.parties.argsort()[torch.from_numpy(shuffle)]
        bucket, members = order.argsort() // self.size, order.split(self.size)
        mixing = torch.stack([shares(bucket == index) for index in range(len(members))])
        largest = torch.finfo(torch.float64).max
        claims = replace(
            reports,
            parties=reports.parties[order[:: self.size]],
            sizes=torch.stack([reports.sizes[rows].sum() for rows in members]).clamp(max=largest),
            scores=torch.stack([_mean(reports.scores[rows]) for rows in members]),
        )
        outcome = self._on_mixtures(claims, mixing)
        details = {name: column[bucket] for name, column in outcome.details.items()}
        return replace(outcome, details=details | self.standing(reports) | {"bucket": bucket})


class ARC(_Wrapper):
    """Before another rule: clips the longest updates to the length of the next one.

    Adaptive robust clipping of the k = ⌊2f(n − f)/n⌋ longest. If screening leaves under 2f parties, f is lowered to
    half of them. Allouah et al., "Adaptive Gradient Clipping for Robust Federated Learning", 2025.

    Args:
        f: The number of attackers assumed in a round.
        rule: What aggregates the clipped updates. Left out, the plain mean.
    """

    def __init__(self, f: int = 1, rule: Aggregator | None = None) -> None:
        super().__init__(rule)
        self.f = whole("ARC.f", f)

    def check(self, per_round: int) -> None:
        require(
            per_round >= 2 * self.f,
            f"ARC with f = {self.f} needs at least 2f = {2 * self.f} updates a round, not {per_round}; "
            "lower f or raise per_round",
        )
        super().check(per_round)

    def aggregate(self, reports: Reports) -> Outcome:
        count = len(reports)
        f = min(self.f, count // 2)
        lengths = norms(reports.updates)
        factors = clip_factors(lengths, float(lengths.sort(descending=True).values[2 * f * (count - f) // count]))
        if isinstance(self.rule, WeightedMean) and self.rule.reads_updates() is None:
            # A weighted mean needs no clipped copy of the updates.
            weighing = checked_weighing(self.rule, Claims.of(reports))
            update = weighted_sum(reports.updates, weighing.weights * factors)
            outcome = Outcome(update, weighing.weights, weighing.details)
        else:
            outcome = self.rule(replace(reports, updates=reports.updates * factors[:, None].to(reports.updates.dtype)))
        return replace(outcome, details=outcome.details | {"arc_factor": factors})


def _mean(scores: Tensor) -> Tensor:
    """Exact for equal scores, whose rounding the vote would otherwise stretch to [0, 1]."""
    return (scores / len(scores)).sum().clamp(scores.min(), scores.max())
