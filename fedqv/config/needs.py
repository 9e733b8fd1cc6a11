"""What a method declares that it needs, for `fedqv-cli list`, the manual and the checks before training."""

import warnings

from fedqv.aggregators import Aggregator
from fedqv.attacks import Attack
from fedqv.config.parts import parameters
from fedqv.config.settings import Settings


def needs(cls: type) -> list[str]:
    """What a rule asks of the run, or what an attack assumes, with its default arguments.

    >>> from fedqv.attacks import OptimisedIPM
    >>> needs(OptimisedIPM)
    ['honest updates', 'a copy of the rule']
    """
    method = cls()
    if isinstance(method, Aggregator):
        cases = {
            "server data": method.needs_server_data or method.needs_server_update,
            "a count of attackers": "f" in parameters(cls),
            "every party in every round": method.needs_every_party,
            "a trained model": method.needs_trained_model,
        }
    else:
        cases = {
            "honest updates": method.needs_honest_updates,
            "a copy of the rule": method.needs_copy_of_rule,
            "a model with buffers": method.needs_model_with_buffers,
        }
    return [need for need, holds in cases.items() if holds]


def warn_of_unmet_needs(settings: Settings, has_buffers: bool) -> None:
    """Warn of each attack, also inside another, that cannot work on the run's model."""
    for part in settings.attack.parts:
        if issubclass(part.cls, Attack) and part.cls.needs_model_with_buffers and not has_buffers:
            message = f"{part.cls.__name__} has no effect, as {settings.model.class_path} has no buffers"
            warnings.warn(message, stacklevel=1)
