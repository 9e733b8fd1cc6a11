"""Simulated poisoning attacks, against which aggregators are tested."""

from fedqv.attacks.adaptive.disguises import Camouflage, Jitter
from fedqv.attacks.adaptive.false_reports import FalseScore, FalseSize
from fedqv.attacks.backdoors.stamped import DBA, Backdoor, Neurotoxin, Scaling
from fedqv.attacks.base import Attack, Knowledge, NoAttack, Scene, Trigger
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
from fedqv.attacks.training import TrainingAttack
from fedqv.attacks.untargeted.absent import Absent
from fedqv.attacks.untargeted.agnostic import MinMax, MinSum, QVAdaptive
from fedqv.attacks.untargeted.fang import KrumAttack, TrimAttack
from fedqv.attacks.untargeted.negated import NegatedModel
from fedqv.attacks.untargeted.simple import Gaussian, LabelFlip, SignFlip
from fedqv.attacks.untargeted.statistical import ALIE, IPM, Mimic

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
    "TrainingAttack",
    "Trigger",
    "TrimAttack",
]
