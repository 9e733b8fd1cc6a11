"""Several backdoors at once, to distract a server that searches for one."""

import torch

from fedqv.attacks.adaptive.carrier import Carrier
from fedqv.attacks.backdoors.stamped import Backdoor
from fedqv.attacks.backdoors.triggers import PixelTrigger, square
from fedqv.attacks.base import Attack, Scene
from fedqv.core.arguments import fraction
from fedqv.core.errors import require
from fedqv.core.randomness import stream
from fedqv.core.samples import Samples

SIDE, DECOYS = 2, 4


class Decoys(Carrier):
    """Plants four more backdoors beside another attack's, so that a search for triggers finds those first.

    Each is a white square of 2 by 2 in one corner. Their targets are the four lowest classes other than the payload's.
    Success is measured with the payload's trigger alone.

    Args:
        attack: The payload, which gets the remaining samples. Left out, `Backdoor` on half of those.
        share: The share of an attacker's samples that get a decoy, drawn anew in each round. One is always left.

    Examples:
        >>> from fedqv.testing import toy_scene
        >>> blank = Samples(torch.zeros(8, 1, 28, 28), torch.full((8,), 9))
        >>> Decoys(share=0.5).poison_data(blank, 0, toy_scene()).y.sort().values
        tensor([0, 1, 2, 3, 5, 5, 9, 9])
    """

    def __init__(self, attack: Attack | None = None, share: float = 0.25) -> None:
        super().__init__(attack, default=Backdoor(share=0.5))
        self.share = fraction("attack.share", share)

    def check(self, shape: tuple[int, ...], classes: int) -> None:
        super().check(shape, classes)
        require(
            len(shape) == 3 and min(shape[1:]) >= 2 * SIDE,
            f"attack: Decoys needs images of at least {2 * SIDE}×{2 * SIDE}, but the samples have shape {tuple(shape)}",
        )
        require(classes > DECOYS, f"attack: Decoys needs at least {DECOYS + 1} classes, but the data has {classes}")

    def poison_data(self, samples: Samples, party: int, scene: Scene) -> Samples:
        count = len(samples.y)
        order = torch.from_numpy(stream(scene.seed, "decoy-samples", scene.round, party).permutation(count))
        taken = min(round(self.share * count), count - 1)
        chosen, rest = order[:taken], order[taken:]
        parts = [self.attack.poison_data(Samples(samples.x[rest], samples.y[rest]), party, scene)]
        for decoy, rows in zip(self._decoys(*samples.x.shape[-2:]), chosen.tensor_split(DECOYS), strict=True):
            parts.append(Samples(decoy.stamp(samples.x[rows]), torch.full_like(rows, decoy.target)))
        return Samples(*map(torch.cat, zip(*parts, strict=True)))

    def _decoys(self, height: int, width: int) -> list[PixelTrigger]:
        targets = [label for label in range(DECOYS + 1) if self.trigger is None or label != self.trigger.target]
        corners = [(top, left) for top in (0, height - SIDE) for left in (0, width - SIDE)]
        return [PixelTrigger(target, square(SIDE, *corner)) for target, corner in zip(targets, corners, strict=False)]
