"""The spectral test of GuardedFedQV: how much of an update reacts to one feature that clean samples lack."""

import torch
from torch import Tensor, nn

from fedqv.models.flat import trainable
from fedqv.models.handling import logits_of

BATCH = 10
DAMPING = 0.1
"""Added to a covariance's diagonal, as a share of its mean. Without it, what few samples miss would swamp the rest."""
MOST_INPUTS = 1024
"""Of a layer's unit. The covariance of a wider layer costs too much, and a few hundred samples cannot estimate it."""


def spikes(updates: Tensor, model: nn.Module, x: Tensor) -> Tensor:
    """(n,): ln(‖σ‖ / ‖u‖) over the hidden layers, with σ as each one's largest singular value after whitening.

    It is 0 for all updates if the model has no such layer.
    """
    parameters = trainable(model)
    # The last layer's spikes come from a party's mix of classes.
    matrices = [index for index, each in enumerate(parameters) if each.ndim > 1][:-1]
    hidden = [index for index in matrices if parameters[index][0].numel() <= MOST_INPUTS]
    columns = updates.split([each.numel() for each in parameters], dim=1)
    peaks, lengths = torch.zeros(2, len(updates), dtype=torch.float64)
    for index, root in zip(hidden, _roots(model, [parameters[index] for index in hidden], x), strict=True):
        for row, update in enumerate(columns[index]):
            change = update.double().reshape(-1, len(root))
            whitened = torch.linalg.solve_triangular(root, change.T, upper=False)
            peaks[row] += torch.linalg.matrix_norm(whitened, 2).square()
            lengths[row] += change.square().sum()
    return ((peaks / lengths).log() / 2).nan_to_num(0, 0, 0)


@torch.enable_grad()
def _roots(model: nn.Module, weights: list[Tensor], x: Tensor) -> list[Tensor]:
    """The Cholesky factor of the damped covariance of each weight's inputs.

    The rows of any gradient are sums of the layer's inputs, so gradients give it for every kind of layer.
    """
    sums = [torch.zeros(2 * [each[0].numel()], dtype=torch.float64) for each in weights]
    for batch in x.split(BATCH) if weights else ():
        logits = logits_of(model, batch)
        gradients = torch.autograd.grad(logits, weights, torch.randn_like(logits), materialize_grads=True)
        for total, gradient in zip(sums, gradients, strict=True):
            rows = gradient.to_dense().flatten(1).nan_to_num(0, 0, 0).double()
            total.addmm_(rows.T, rows)
    covariances = [(total / total.diagonal().mean()).nan_to_num(0) for total in sums]
    return [torch.linalg.cholesky(each + DAMPING * torch.eye(len(each))) for each in covariances]
