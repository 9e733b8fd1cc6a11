"""Keeping a rule in one row although its `f`, or its budgets' renewal, follows other settings from run to run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

from fedqv.core.errors import FedQVError
from fedqv.experiments.plan.recipe import is_under
from fedqv.reporting.collect.records import UNUSABLE, Record
from fedqv.reporting.collect.settings import NULL, ClassPath, parent_of

_OF_THE_TURNOUT = ("per_round", "malicious", "attackers", "attackers_per_round")
_STAND_INS = {"f": "TrimmedMean", "renew_every": "FedQV"}
"""The derived arguments, each with a built-in rule that takes it."""
AUTOMATIC = "auto"


def merge_derived(records: Sequence[Record]) -> None:
    """Where such an argument varies, and is what leaving it out gives in every run of the rule, they get one value.

    If one run has another, as in a sweep over it, all keep their numbers.
    """
    runs_of: dict[tuple[str, tuple[str, ...]], list[Record]] = defaultdict(list)
    for record in records:
        own = {key: text for key, text in record.settings.items() if is_under(key, "aggregator")}
        classes = tuple(text for text in own.values() if isinstance(text, ClassPath))
        for key in (key for key in own if key.rpartition(".")[2] in _STAND_INS):
            record.settings[key] = _in_effect(key, own[key], record)
            # A refill takes the place of the renewal, and gives the run a row of its own anyway.
            if own.get(f"{parent_of(key)}.refill", "0") in ("0", NULL):
                runs_of[key, classes].append(record)
    for (key, _), runs in runs_of.items():
        if len({run.settings[key] for run in runs}) > 1 and all(_is_default(key, run) for run in runs):
            for run in runs:
                run.settings[key] = AUTOMATIC


def _in_effect(key: str, text: str, record: Record) -> str:
    """A renewal after the last round is none."""
    too_late = key.endswith("renew_every") and text.isdigit() and int(text) >= record.run.config.get("rounds", 0)
    return NULL if too_late else text


def _is_default(key: str, record: Record) -> bool:
    try:
        return _in_effect(key, str(_default(key, record.run.config)), record) == record.settings[key]
    except (*UNUSABLE, FedQVError):
        return False


def _default(key: str, config: Mapping[str, Any]) -> float:
    """What leaving the argument out gives. A built-in rule stands in for a plug-in, whose code a report never runs."""
    # These import torch, which a report seldom needs.
    from fedqv.aggregators import AGGREGATORS, Bucketing
    from fedqv.aggregators.wrappers.base import share_turnout
    from fedqv.config.parse import parse_config, turnout_of

    _, *path, argument = key.split(".")
    parts = list(accumulate(path, lambda part, name: part["init_args"][name], initial=config["aggregator"]))
    numbers = {name: value for name, value in parts[-1]["init_args"].items() if type(value) in (int, float)}
    if cls := AGGREGATORS.get(parts[-1]["class_path"]):
        rule = outer = cls(**{name: value for name, value in numbers.items() if name not in (argument, "refill")})
    else:
        rule = outer = AGGREGATORS[_STAND_INS[argument]]()
    for part in (part for part in reversed(parts) if part["class_path"] == "Bucketing"):
        outer = Bucketing(part["init_args"]["size"], outer)
    given = {name: config[name] for name in _OF_THE_TURNOUT if name in config}
    attack = "NoAttack" if config["attack"]["class_path"] == "NoAttack" else "Absent"
    settings = parse_config(given | {"data.parties": config["data"]["parties"], "attack": attack})
    share_turnout(outer, turnout_of(settings))
    return rule.derived_arguments()[argument]
