"""Bucketing."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.wrappers.base import Wrapper, share_turnout
from fedqv.core.arguments import whole
from fedqv.core.errors import ConfigError
from fedqv.core.randomness import stream
from fedqv.core.reports import Outcome, Reports
from fedqv.core.turnout import Turnout
from fedqv.voting import shares


class Bucketing(Wrapper):
    """Before another rule: averages the updates in random groups.

    The rule sees ⌈n/size⌉ reports, each with its members' summed size, their mean score and the id of one of them.

    A rule that remembers parties, such as FedQV, therefore charges or credits that member for the whole bucket.

    Karimireddy et al., "Byzantine-Robust Learning on Heterogeneous Datasets via Bucketing", ICLR 2022.

    Args:
        size: The updates in a bucket; the last may hold fewer.
        rule: What aggregates the buckets. Left out, the plain mean.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> Bucketing(size=2)(toy_reports([[0], [2], [4], [6]])).update
        tensor([3.])
    """

    def __init__(self, size: int = 2, rule: Aggregator | None = None) -> None:
        super().__init__(rule)
        self.size = whole("Bucketing.size", size, least=1)

    def set_turnout(self, turnout: Turnout) -> None:
        # Each attacker may spoil a bucket of its own.
        buckets = math.ceil(turnout.per_round / self.size)
        share_turnout(self.rule, replace(turnout, per_round=buckets, attackers=min(turnout.attackers, buckets)))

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


def _mean(scores: Tensor) -> Tensor:
    """Exact for equal scores, whose rounding the vote would otherwise stretch to [0, 1]."""
    return (scores / len(scores)).sum().clamp(scores.min(), scores.max())
