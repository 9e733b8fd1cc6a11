"""Until its last importers have moved."""

from fedqv.experiments.plan.plan import Plan
from fedqv.experiments.plan.recipe import recipe
from fedqv.experiments.planning import make_plans

__all__ = ["Plan", "make_plans", "recipe"]
