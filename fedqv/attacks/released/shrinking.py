"""The authors' Min-Max and Min-Sum, which move every weight towards zero."""

import torch
from torch import Tensor

from fedqv.attacks._crafting import from_every_attacker, usable
from fedqv.attacks.base import Attack, Knowledge
from fedqv.core import geometry

LARGEST_STEP, STEP_TOLERANCE = 100.0, 1e-5


class _ShrunkMean(Attack):
    """Sends m − λ·sign(m), where m is the mean of the global model and the attackers' clean ones."""

    reports_clean_score = True

    def _is_allowed(self, to_models: Tensor, apart: Tensor) -> bool:
        """Given the crafted model's (n,) distances to the listed ones, and their (n, n) distances to each other."""
        raise NotImplementedError

    def poison_updates(self, knowledge: Knowledge) -> Tensor:
        own = usable(knowledge.own)
        if not len(own):
            return knowledge.own.updates
        listed = torch.cat([torch.zeros_like(own.updates[:1]), own.updates[own.parties.argsort()]])
        centre = geometry.mean(listed)
        push = -(centre + knowledge.scene.global_model).sign()
        layers = own.layer_columns()
        apart = torch.stack([geometry.squared_distances(listed[:, layer]) for layer in layers]).sqrt().sum(dim=0)
        offsets = [geometry.offsets(listed[:, layer], centre[layer], push[layer]) for layer in layers]
        squared, along = map(torch.stack, zip(*offsets, strict=True))
        moving = torch.stack([push[layer].square().sum() for layer in layers])[:, None]

        allowed, refused = 0.0, LARGEST_STEP
        while refused - allowed > STEP_TOLERANCE:
            step = (allowed + refused) / 2
            to_models = (squared + 2 * step * along + step**2 * moving).clamp(min=0).sqrt().sum(dim=0)
            allowed, refused = (step, refused) if self._is_allowed(to_models, apart) else (allowed, step)
        return from_every_attacker(centre + allowed * push, knowledge)


class ReleasedMinMax(_ShrunkMean):
    """The authors' Min-Max: the attackers' mean model, with every weight shrunk by the same amount.

    List the global model, then the attackers' clean ones, with mean m. All send x = m − λ·sign(m), with the largest
    λ for which maxᵢ d(x, wᵢ) ≤ maxᵢ Σ_{j>i} d(wᵢ, wⱼ). The distance d is the sum over tensors of Euclidean norms.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> ReleasedMinMax().poison_updates(toy_knowledge(own=[[2], [4]]))[0].round()
        tensor([-2.])
    """

    def _is_allowed(self, to_models: Tensor, apart: Tensor) -> bool:
        return bool(to_models.max() <= apart.triu().sum(dim=1).max())


class ReleasedMinSum(_ShrunkMean):
    """The authors' Min-Sum: as their Min-Max, under a bound on the summed distance.

    λ is the largest for which Σᵢ d(x, wᵢ) ≤ minᵢ Σⱼ d(wᵢ, wⱼ), or 0 if there is none.

    Examples:
        >>> from fedqv.testing import toy_knowledge
        >>> ReleasedMinSum().poison_updates(toy_knowledge(own=[[2], [4]]))[0]
        tensor([2.])
    """

    def _is_allowed(self, to_models: Tensor, apart: Tensor) -> bool:
        return bool(to_models.sum() <= apart.sum(dim=1).min())
