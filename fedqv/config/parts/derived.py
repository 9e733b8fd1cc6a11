"""A rule's arguments that follow from the run's settings when they are left out: `f`, and FedQV's renewal."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.wrappers.base import rules_in, share_turnout
from fedqv.config.parts.part import Part, parameters
from fedqv.core.turnout import Turnout


def with_derived(part: Part, turnout: Turnout, rounds: int) -> Part:
    """The rule with those arguments spelt out, so that config.yaml repeats the run whatever the defaults become."""
    built = part.build_all()
    share_turnout(built[0], turnout)
    settable = {
        id(rule): {name: value for name, value in rule.derived_arguments().items() if _is_ours(each, name)}
        for each, rule in zip(part.parts, built, strict=True)
        if isinstance(rule, Aggregator)
    }
    out_of_reach = {
        name
        for rule in rules_in(built[0])
        for name, value in rule.derived_arguments().items()
        # Any f counts, so that the rule has one version under every attack.
        if name not in settable.get(id(rule), {}) and (name == "f" or not _is_idle(name, value, rounds))
    }
    filled = _filled(part, (settable.get(id(rule), {}) for rule in built))
    return replace(without_idle(filled, rounds), derived_inside=tuple(sorted(out_of_reach)))


def without_idle(part: Part, rounds: int) -> Part:
    """The rule with the values that give the numbers of earlier releases moved to `unnamed`."""
    given = part.unnamed | part.arguments
    idle = {name: value for name, value in given.items() if _is_ours(part, name) and _is_idle(name, value, rounds)}
    arguments = {
        name: without_idle(value, rounds) if isinstance(value, Part) else value
        for name, value in given.items()
        if name not in idle
    }
    return replace(part, arguments=arguments, unnamed=idle)


def _is_idle(name: str, value: Any, rounds: int) -> bool:
    return (name, value) in (("f", 1), ("refill", 0)) or (name == "renew_every" and value >= rounds)


def _is_ours(part: Part, name: str) -> bool:
    """Whether a config can give the argument straight to a built-in rule. A plug-in's own `f` may mean anything."""
    parameter = parameters(part.cls).get(name)
    return issubclass(part.cls, Aggregator) and part.prototype is None and parameter is not None and parameter.built_in


def _filled(part: Part, derived: Iterator[dict[str, float]]) -> Part:
    """`derived` runs in the order of `Part.parts`."""
    own = next(derived)
    given = {name: _filled(each, derived) if isinstance(each, Part) else each for name, each in part.arguments.items()}
    return replace(part, arguments=given | own)
