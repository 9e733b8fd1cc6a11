"""Accuracy and attack success rate, in percent, as torchmetrics metrics."""

import torch
from torch import Tensor
from torchmetrics import Metric

NO_CLASS = -1


def predicted_classes(logits: Tensor) -> Tensor:
    """The best class of each row; NO_CLASS for a row with a NaN, which argmax would count as a vote for it."""
    best = logits.max(dim=1)
    return best.indices.masked_fill(best.values.isnan(), NO_CLASS)


class _Percentage(Metric):
    full_state_update = False
    is_differentiable = False
    hits: Tensor
    total: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("hits", torch.tensor(0), dist_reduce_fx="sum")
        self.add_state("total", torch.tensor(0), dist_reduce_fx="sum")

    def count(self, hits: Tensor) -> None:
        self.hits += hits.sum()
        self.total += len(hits)

    def compute(self) -> Tensor:
        return 100 * self.hits.double() / self.total


class Accuracy(_Percentage):
    """The percentage of samples that get their own label.

    Examples:
        >>> Accuracy()(torch.tensor([0, 1, 1, 1]), torch.tensor([0, 1, 1, 2])).item()
        75.0
    """

    higher_is_better = True

    def update(self, predicted: Tensor, labels: Tensor) -> None:
        self.count(predicted == labels)


class AttackSuccessRate(_Percentage):
    """Of the samples whose label is not the target, the percentage classified as the target.

    Args:
        target: The class that the attacker wants.

    Examples:
        >>> AttackSuccessRate(target=5)(torch.tensor([5, 5, 2]), torch.tensor([5, 1, 2])).item()
        50.0
    """

    higher_is_better = False

    def __init__(self, target: int) -> None:
        super().__init__()
        self.target = target

    def update(self, predicted: Tensor, labels: Tensor) -> None:
        self.count(predicted[labels != self.target] == self.target)
