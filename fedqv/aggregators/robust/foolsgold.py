"""FoolsGold."""

from typing import Any, ClassVar, Literal, get_args

import torch
from torch import Tensor

from fedqv.aggregators._math.matrix import cosines, gram, weighted_sum
from fedqv.aggregators._math.sketch import count_sketch
from fedqv.aggregators.base import Aggregator
from fedqv.core.arguments import whole
from fedqv.core.errors import require
from fedqv.core.randomness import stream
from fedqv.core.reports import Outcome, Reports
from fedqv.voting import shares

SKETCH_WIDTH = 1 << 16
Divisor = Literal["parties", "weights"]


class FoolsGold(Aggregator):
    """Weights down parties whose updates, summed over all rounds, point the same way as another's.

    With C the cosines between these sums and vᵢ = maxⱼ Cᵢⱼ, Cᵢⱼ is multiplied by vᵢ/vⱼ where that is below 1. Then αᵢ =
    1 − maxⱼ Cᵢⱼ, over the largest α, and the weight is ln(α/(1 − α)) + 0.5 within [0, 1]. A round of nothing but copies
    is empty.

    Fung et al., "The Limitations of Federated Learning in Sybil Settings", RAID 2020.

    Args:
        features: Remember only so many coordinates, from the output end of the model. Left out, all of them. More than
            65,536 are folded into that many, which changes a cosine by about 0.004 and keeps a party's sum to 262 kB.
        divide_by: What the weighted sum is divided by: the number of `parties`, as in the authors' code for neural
            networks, or the sum of the `weights`, so that shutting parties out does not shorten the step.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> FoolsGold()(toy_reports([[1, 0], [1, 0], [0, 1]])).weights.tolist()
        [0.0, 0.0, 1.0]
    """

    averages_buffers = False
    former_defaults: ClassVar = {"divide_by": "weights"}

    def __init__(self, features: int | None = None, divide_by: Divisor = "parties") -> None:
        require(divide_by in get_args(Divisor), f"FoolsGold.divide_by must be parties or weights, not {divide_by!r}")
        self.divide_by = divide_by
        self.features = None if features is None else whole("FoolsGold.features", features, least=1)
        self._sums: dict[int, Tensor] = {}

    def aggregate(self, reports: Reports) -> Outcome:
        parties, largest = reports.parties.tolist(), torch.finfo(reports.updates.dtype).max
        # A checkpoint of the first release holds whole sums.
        self._sums = {party: _folded(total[None], reports.seed)[0] for party, total in self._sums.items()}
        for party, update in zip(
            parties, _folded(reports.updates[:, -(self.features or 0) :], reports.seed), strict=True
        ):
            self._sums[party] = (update + self._sums.get(party, 0.0)).clamp_(-largest, largest)

        alike = cosines(gram([self._sums[party] for party in parties])).fill_diagonal_(0)
        closest = alike.amax(dim=1)
        pardoned = torch.where(closest[:, None] < closest, alike * closest[:, None] / closest, alike)
        distinct = 1 - pardoned.amax(dim=1)
        # The cosine of two copies can round to just under 1, and the division below would blow that up.
        distinct = torch.where(distinct > 1e-12, distinct, 0.0)
        trust = (torch.logit(distinct / distinct.max().clamp(min=1e-12)) + 0.5).clamp(0, 1)
        factors = trust / len(trust) if self.divide_by == "parties" else shares(trust)
        return Outcome(weighted_sum(reports.updates, factors), shares(trust), {"suspicion": 1 - distinct})

    def state_dict(self) -> dict[str, Any]:
        return {"sums": dict(self._sums)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._sums = {party: total.cpu() for party, total in state_dict["sums"].items()}


def _folded(rows: Tensor, seed: int) -> Tensor:
    if rows.shape[1] <= SKETCH_WIDTH:
        return rows
    largest = torch.finfo(rows.dtype).max
    return count_sketch(rows, SKETCH_WIDTH, stream(seed, "foolsgold")).clamp_(-largest, largest).to(rows.dtype)
