"""Simulated poisoning attacks, against which aggregators are tested."""

from fedqv.attacks.absent import Absent
from fedqv.attacks.agnostic import MinMax, MinSum, QVAdaptive
from fedqv.attacks.backdoors import DBA, Backdoor, Neurotoxin, Scaling
from fedqv.attacks.base import Attack, Knowledge, NoAttack, Scene, Trigger
from fedqv.attacks.disguises import Camouflage, Jitter
from fedqv.attacks.false_reports import FalseScore, FalseSize
from fedqv.attacks.fang import KrumAttack, TrimAttack
from fedqv.attacks.negated import NegatedModel
from fedqv.attacks.released import (
    ReleasedBackdoor,
    ReleasedGaussian,
    ReleasedKrumAttack,
    ReleasedMinMax,
    ReleasedMinSum,
    ReleasedNeurotoxin,
    ReleasedQVAdaptive,
    ReleasedScaling,
)
from fedqv.attacks.statistical import ALIE, IPM, Mimic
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
        ALIE,
        IPM,
        SignFlip,
        Mimic,
        DBA,
        FalseSize,
        FalseScore,
        Jitter,
        Camouflage,
        Absent,
        ReleasedGaussian,
        ReleasedBackdoor,
        ReleasedScaling,
        ReleasedNeurotoxin,
        ReleasedKrumAttack,
        ReleasedMinMax,
        ReleasedMinSum,
        ReleasedQVAdaptive,
    )
}

__all__ = [
    "ALIE",
    "ATTACKS",
    "DBA",
    "IPM",
    "Absent",
    "Attack",
    "Backdoor",
    "Camouflage",
    "FalseScore",
    "FalseSize",
    "Gaussian",
    "Jitter",
    "Knowledge",
    "KrumAttack",
    "LabelFlip",
    "Mimic",
    "MinMax",
    "MinSum",
    "NegatedModel",
    "Neurotoxin",
    "NoAttack",
    "QVAdaptive",
    "ReleasedBackdoor",
    "ReleasedGaussian",
    "ReleasedKrumAttack",
    "ReleasedMinMax",
    "ReleasedMinSum",
    "ReleasedNeurotoxin",
    "ReleasedQVAdaptive",
    "ReleasedScaling",
    "Scaling",
    "Scene",
    "SignFlip",
    "Trigger",
    "TrimAttack",
]
