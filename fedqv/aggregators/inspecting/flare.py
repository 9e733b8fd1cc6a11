"""FLARE."""

import math
from itertools import combinations

import torch
from torch import Tensor

from fedqv.aggregators._math.matrix import lowest, weighted_sum
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.inspecting._server import server_of
from fedqv.core.arguments import whole
from fedqv.core.errors import require
from fedqv.core.reports import Outcome, Reports


class FLARE(Aggregator):
    """Weights each model by how many others have it among their nearest, in what enters their last layer.

    Models are compared on the server's samples of one class, by the unbiased squared maximum mean discrepancy, with the
    kernel exp(−‖a − b‖²/m) for m features. Each votes for its ⌊n/2⌋ − 1 nearest, and the weights are softmax(votes /
    mean votes). Nobody's weight is 0, so it does not bound a long update.

    Wang et al., "FLARE: Defending Federated Learning against Model Poisoning Attacks via Latent Space
    Representations", AsiaCCS 2022. Their code sets a negative discrepancy to 0, which leaves such models in the order
    of their ids; we rank by the value.

    Args:
        label: The class of the samples. Left out, the server's commonest.

    Examples:
        >>> from fedqv.testing import toy_models
        >>> FLARE()(toy_models([[0, 0], [2, 4]])).update
        tensor([1., 2.])
    """

    averages_buffers = False
    needs_server_data = True

    def __init__(self, label: int | None = None) -> None:
        self.label = None if label is None else whole("FLARE.label", label)

    def aggregate(self, reports: Reports) -> Outcome:
        server, count = server_of(reports), len(reports)
        label = int(server.data.y.mode().values) if self.label is None else self.label
        x = server.data.x[server.data.y == label]
        require(len(x) > 1, f"FLARE needs 2 samples of class {label}, and the server has {len(x)}; give it more")
        distances = discrepancies([server.features(update, x).double() for update in reports.updates])
        distances = distances.nan_to_num(1e300).fill_diagonal_(math.inf)
        votes = torch.stack([lowest(row, max(0, count // 2 - 1), reports.parties) for row in distances]).sum(0).double()
        weights = (votes / votes.mean()).nan_to_num(0).softmax(dim=0)
        return Outcome(weighted_sum(reports.updates, weights), weights, {"votes": votes, "suspicion": -votes})


def discrepancies(features: list[Tensor]) -> Tensor:
    """(n, n): the unbiased squared maximum mean discrepancy between every two (samples, width) matrices."""
    samples, width = features[0].shape

    def kernel_sum(first: Tensor, second: Tensor) -> Tensor:
        return torch.cdist(first, second).square().div(-width).exp().sum()

    within = [(kernel_sum(each, each) - samples) / (samples * (samples - 1)) for each in features]
    result = torch.zeros(len(features), len(features), dtype=torch.float64)
    for i, j in combinations(range(len(features)), 2):
        result[i, j] = result[j, i] = within[i] + within[j] - 2 * kernel_sum(features[i], features[j]) / samples**2
    return result
