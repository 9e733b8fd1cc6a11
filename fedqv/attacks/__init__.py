"""Simulated poisoning attacks, against which aggregators are tested."""

from fedqv.attacks.agnostic import MinMax, MinSum, QVAdaptive
from fedqv.attacks.backdoors import Backdoor, Neurotoxin, Scaling
from fedqv.attacks.base import Attack, Knowledge, NoAttack, Scene, Trigger
from fedqv.attacks.fang import KrumAttack, TrimAttack
from fedqv.attacks.negated import NegatedModel
from fedqv.attacks.untargeted import Gaussian, LabelFlip, SignFlip

ATTACKS: dict[str, type[Attack]] = {
    attack.__name__: attack
    for attack in (
        NoAttack,
        LabelFlip,
        Gaussian,
        Backdoor,
        Scaling,
        Neurotoxin,
        KrumAttack,
        TrimAttack,
        MinMax,
        MinSum,
        QVAdaptive,
        NegatedModel,
        SignFlip,
    )
}

__all__ = [
    "ATTACKS",
    "Attack",
    "Backdoor",
    "Gaussian",
    "Knowledge",
    "KrumAttack",
    "LabelFlip",
    "MinMax",
    "MinSum",
    "NegatedModel",
    "Neurotoxin",
    "NoAttack",
    "QVAdaptive",
    "Scaling",
    "Scene",
    "SignFlip",
    "Trigger",
    "TrimAttack",
]
