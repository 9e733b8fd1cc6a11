"""The aggregation rules."""

from fedqv.aggregators.averages import FedAvg, FixedWeights, SqrtAvg
from fedqv.aggregators.base import Aggregator, Vote
from fedqv.aggregators.quadratic.audited import AuditedFedQV
from fedqv.aggregators.quadratic.reputation import Reputation
from fedqv.aggregators.quadratic.vote import FedQV
from fedqv.aggregators.released import ReleasedFedQV, ReleasedMultiKrum, ReleasedReputation, ReleasedTrimmedMean
from fedqv.aggregators.robust.bulyan import Bulyan
from fedqv.aggregators.robust.centered_clipping import CenteredClipping
from fedqv.aggregators.robust.dnc import DnC
from fedqv.aggregators.robust.flame import FLAME
from fedqv.aggregators.robust.fltrust import FLTrust
from fedqv.aggregators.robust.foolsgold import FoolsGold
from fedqv.aggregators.robust.geometric_median import GeometricMedian
from fedqv.aggregators.robust.krum import Krum, MultiKrum
from fedqv.aggregators.robust.median import Median
from fedqv.aggregators.robust.norm_clipping import NormClipping
from fedqv.aggregators.robust.trimmed_mean import TrimmedMean
from fedqv.aggregators.server import Server
from fedqv.aggregators.weighted import Claims, Weighing, WeightedMean
from fedqv.aggregators.wrappers import ARC, NNM, Bucketing
from fedqv.aggregators.wrappers.base import Wrapper

AGGREGATORS: dict[str, type[Aggregator]] = {
    rule.__name__: rule
    for rule in (
        FedQV,
        AuditedFedQV,
        FedAvg,
        SqrtAvg,
        FixedWeights,
        Krum,
        MultiKrum,
        Bulyan,
        Median,
        TrimmedMean,
        GeometricMedian,
        NormClipping,
        CenteredClipping,
        Reputation,
        FLTrust,
        FoolsGold,
        FLAME,
        DnC,
        NNM,
        Bucketing,
        ARC,
        ReleasedFedQV,
        ReleasedMultiKrum,
        ReleasedTrimmedMean,
        ReleasedReputation,
    )
}

__all__ = [
    "AGGREGATORS",
    "ARC",
    "FLAME",
    "NNM",
    "Aggregator",
    "AuditedFedQV",
    "Bucketing",
    "Bulyan",
    "CenteredClipping",
    "Claims",
    "DnC",
    "FLTrust",
    "FedAvg",
    "FedQV",
    "FixedWeights",
    "FoolsGold",
    "GeometricMedian",
    "Krum",
    "Median",
    "MultiKrum",
    "NormClipping",
    "ReleasedFedQV",
    "ReleasedMultiKrum",
    "ReleasedReputation",
    "ReleasedTrimmedMean",
    "Reputation",
    "Server",
    "SqrtAvg",
    "TrimmedMean",
    "Vote",
    "Weighing",
    "WeightedMean",
    "Wrapper",
]
