"""Steps that rework the updates before another rule sees them."""

from fedqv.aggregators.wrappers.arc import ARC
from fedqv.aggregators.wrappers.bucketing import Bucketing
from fedqv.aggregators.wrappers.nnm import NNM

__all__ = ["ARC", "NNM", "Bucketing"]
