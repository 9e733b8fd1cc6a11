"""What a method declares that it needs, for `fedqv-cli list`, the manual and the checks before training."""

import warnings
from collections.abc import Sequence

from fedqv.aggregators import Aggregator
from fedqv.aggregators.weighted import WeightedMean
from fedqv.aggregators.wrappers.base import rules_in
from fedqv.attacks import Attack
from fedqv.config.parts import Part, parameters
from fedqv.config.settings import Settings


def needs(cls: type) -> list[str]:
    """What a rule asks of the run, or what an attack assumes, with its default arguments.

    >>> from fedqv.attacks import OptimisedIPM
    >>> needs(OptimisedIPM)
    ['honest updates', 'a copy of the rule']
    """
    method = cls()
    if isinstance(method, Aggregator):
        return _needs_of_rules([method])
    cases = {
        "honest updates": method.needs_honest_updates,
        "a copy of the rule": method.needs_copy_of_rule,
        "a model with buffers": method.needs_model_with_buffers,
    }
    return [need for need, holds in cases.items() if holds]


def needs_of_rule(part: Part) -> list[str]:
    """What a rule and those inside it ask of the server. One that reads single updates cannot run encrypted.

    >>> from fedqv.aggregators import FedQV, MultiKrum
    >>> needs_of_rule(Part(FedQV)), needs_of_rule(Part(FedQV, {"defence": Part(MultiKrum)}))
    ([], ['single updates', 'a count of attackers'])
    """
    rule = part.build()
    is_blind = isinstance(rule, WeightedMean) and rule.reads_updates() is None
    return ["single updates"] * (not is_blind) + _needs_of_rules(rules_in(rule))


def _needs_of_rules(rules: Sequence[Aggregator]) -> list[str]:
    classes: list[type] = [type(rule) for rule in rules]
    cases = {
        "server data": any(rule.needs_server_data or rule.needs_server_update for rule in rules),
        "a count of attackers": any("f" in parameters(cls) for cls in classes),
        "every party in every round": any(rule.needs_every_party for rule in rules),
        "a trained model": any(rule.needs_trained_model for rule in rules),
    }
    return [need for need, holds in cases.items() if holds]


def warn_of_unmet_needs(settings: Settings, has_buffers: bool) -> None:
    """Warn of each attack, also inside another, that cannot work on the run's model."""
    for part in settings.attack.parts:
        if issubclass(part.cls, Attack) and part.cls.needs_model_with_buffers and not has_buffers:
            message = f"{part.cls.__name__} has no effect, as {settings.model.class_path} has no buffers"
            warnings.warn(message, stacklevel=1)
