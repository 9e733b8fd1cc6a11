"""The quadratic votes: FedQV, the reputation that adapts its budgets, and AuditedFedQV."""

from fedqv.aggregators.quadratic.audited import AuditedFedQV
from fedqv.aggregators.quadratic.reputation import Reputation
from fedqv.aggregators.quadratic.vote import FedQV, OnEmpty, Score

__all__ = ["AuditedFedQV", "FedQV", "OnEmpty", "Reputation", "Score"]
