"""What a built-in method needs, for `fedqv-cli list` and the manual."""

from fedqv import attacks
from fedqv.aggregators import Aggregator, BackdoorIndicator
from fedqv.config.parts import parameters

_SEE_HONEST_UPDATES = (attacks.Mimic, attacks.Camouflage)
_KNOW_THE_RULE = (attacks.OptimisedALIE, attacks.OptimisedIPM, attacks.LayerCritical, attacks.Camouflage)


def needs(cls: type) -> list[str]:
    """What a rule asks of the run, or what an attack assumes, with its default arguments.

    >>> needs(attacks.OptimisedIPM)
    ['honest updates', 'a copy of the rule']
    """
    part = cls()
    if isinstance(part, Aggregator):
        cases = {
            "server data": part.needs_server_data or part.needs_server_update,
            "a count of attackers": "f" in parameters(cls),
            "every party in every round": part.needs_every_party,
            "a trained model": cls is BackdoorIndicator,
        }
    else:
        cases = {
            "honest updates": getattr(part, "knows", None) == "benign" or cls in _SEE_HONEST_UPDATES,
            "a copy of the rule": cls in _KNOW_THE_RULE,
            "a model with buffers": cls is attacks.PoisonedStatistics,
        }
    return [need for need, holds in cases.items() if holds]
