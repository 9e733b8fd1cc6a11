"""Telling a backdoor's success rate from the rate by chance, which earlier releases stored for any attack."""

import math
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from fedqv.experiments.store.filenames import SOURCE
from fedqv.experiments.store.folder import RunFolder

_RATES = ("asr", "asr_untriggered", "val_asr")

# The classes of those releases, by name: a report imports neither torch nor a stranger's code.
_WITHOUT_TRIGGER = {
    *("Attack", "TrainingAttack", "Absent", "LabelFlip", "Gaussian", "SignFlip", "PoisonedStatistics", "MPAF"),
    *("PoisonedFL", "KrumAttack", "TrimAttack", "MinMax", "MinSum", "NegatedModel", "ALIE", "IPM", "Mimic"),
    *("OptimisedALIE", "OptimisedIPM", "QVAdaptive", "ReleasedGaussian", "ReleasedKrumAttack", "ReleasedMinMax"),
    *("ReleasedMinSum", "ReleasedQVAdaptive"),
}
# By carrier, whether its default payload lacks a trigger.
_CARRIERS = {"FalseSize": True, "FalseScore": True, "Jitter": True, "Camouflage": False, "Decoys": False}


def shown_metrics(run: RunFolder) -> pd.DataFrame:
    """The run's metrics, without a success rate if its attack has no trigger."""
    rates = [name for name in _RATES if name in run.metrics and run.metrics[name].notna().any()]
    if rates and _lacks_trigger(run.config["attack"], run):
        return run.metrics.assign(**dict.fromkeys(rates, math.nan))
    return run.metrics


def _lacks_trigger(attack: Any, run: RunFolder) -> bool:
    if not isinstance(attack, Mapping):
        return False
    name = str(attack.get("class_path"))
    if name in _CARRIERS:
        payload = (attack.get("init_args") or {}).get("attack")
        return _CARRIERS[name] if payload is None else _lacks_trigger(payload, run)
    return _plugin_lacks_trigger(name.rpartition(".")[2], run) if "." in name else name in _WITHOUT_TRIGGER


def _plugin_lacks_trigger(name: str, run: RunFolder) -> bool:
    """Only where the run's copy of the code shows it: nothing sets a `trigger`, and no base class has one."""
    source = "\n".join(file.read_bytes().decode("latin-1") for file in (run.path / SOURCE).rglob("*.py"))
    bases = dict(re.findall(r"^\s*class (\w+)\((?:\w+\.)*(\w+)\):", source, re.MULTILINE))
    if name not in bases or re.search(r"""\btrigger\s*[:=,"']|def trigger\b|\.trigger\b""", source):
        return False
    while name in bases:
        name = bases.pop(name)
    return name in _WITHOUT_TRIGGER
