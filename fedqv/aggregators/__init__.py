"""The aggregation rules."""

from fedqv.aggregators.audited import AuditedFedQV
from fedqv.aggregators.averages import FedAvg, FixedWeights, SqrtAvg
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.bulyan import Bulyan
from fedqv.aggregators.clipping import CenteredClipping, NormClipping
from fedqv.aggregators.dnc import DnC
from fedqv.aggregators.flame import FLAME
from fedqv.aggregators.fltrust import FLTrust
from fedqv.aggregators.foolsgold import FoolsGold
from fedqv.aggregators.geometric_median import GeometricMedian
from fedqv.aggregators.krum import Krum, MultiKrum
from fedqv.aggregators.quadratic import FedQV
from fedqv.aggregators.released import ReleasedFedQV, ReleasedMultiKrum, ReleasedReputation, ReleasedTrimmedMean
from fedqv.aggregators.reputation import Reputation
from fedqv.aggregators.trimmed_mean import Median, TrimmedMean
from fedqv.aggregators.weighted import Claims, Weighing, WeightedMean
from fedqv.aggregators.wrappers import ARC, NNM, Bucketing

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
    "SqrtAvg",
    "TrimmedMean",
    "Weighing",
    "WeightedMean",
]
