"""The attacks as the FedQV authors' released code runs them (github.com/TianyueChu/FedQV, 0fe6b01 and afb622a)."""

from fedqv.attacks.released.backdoors import ReleasedBackdoor, ReleasedNeurotoxin, ReleasedScaling
from fedqv.attacks.released.shrinking import ReleasedMinMax, ReleasedMinSum
from fedqv.attacks.released.untargeted import ReleasedGaussian, ReleasedKrumAttack, ReleasedQVAdaptive

__all__ = [
    "ReleasedBackdoor",
    "ReleasedGaussian",
    "ReleasedKrumAttack",
    "ReleasedMinMax",
    "ReleasedMinSum",
    "ReleasedNeurotoxin",
    "ReleasedQVAdaptive",
    "ReleasedScaling",
]
