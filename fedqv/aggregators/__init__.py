"""The aggregation rules."""

from fedqv.aggregators.averages import FedAvg, FixedWeights, SqrtAvg
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.krum import Krum, MultiKrum
from fedqv.aggregators.quadratic import FedQV
from fedqv.aggregators.reputation import Reputation
from fedqv.aggregators.trimmed_mean import Median, TrimmedMean
from fedqv.aggregators.weighted import Claims, Weighing, WeightedMean

AGGREGATORS: dict[str, type[Aggregator]] = {
    rule.__name__: rule
    for rule in (FedQV, FedAvg, SqrtAvg, FixedWeights, Krum, MultiKrum, Median, TrimmedMean, Reputation)
}

__all__ = [
    "AGGREGATORS",
    "Aggregator",
    "Claims",
    "FedAvg",
    "FedQV",
    "FixedWeights",
    "Krum",
    "Median",
    "MultiKrum",
    "Reputation",
    "SqrtAvg",
    "TrimmedMean",
    "Weighing",
    "WeightedMean",
]
