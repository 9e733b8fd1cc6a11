"""The contracts that every aggregator and attack keeps, as checks for your own, and tiny rounds to try things on."""

from fedqv.testing.aggregator_contract import check_aggregator
from fedqv.testing.attack_contract import check_attack
from fedqv.testing.toys import toy_knowledge, toy_models, toy_reports, toy_scene

__all__ = ["check_aggregator", "check_attack", "toy_knowledge", "toy_models", "toy_reports", "toy_scene"]
