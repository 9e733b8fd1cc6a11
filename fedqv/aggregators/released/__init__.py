"""The rules as the FedQV authors' released code runs them (github.com/TianyueChu/FedQV, commit 4a80517)."""

from fedqv.aggregators.released.reputation import ReleasedReputation
from fedqv.aggregators.released.selection import ReleasedMultiKrum, ReleasedTrimmedMean
from fedqv.aggregators.released.vote import ReleasedFedQV

__all__ = ["ReleasedFedQV", "ReleasedMultiKrum", "ReleasedReputation", "ReleasedTrimmedMean"]
