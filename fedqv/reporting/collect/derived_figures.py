"""Figures that no column of metrics.csv holds: those of a whole run, and accuracy that counts a backdoor against it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

TIME = "rule_ms"
DEFENDED = "defended_acc"


def of_the_run(metrics: pd.DataFrame, manifest: Mapping[str, Any], per_round: int) -> dict[str, float]:
    """The rates count every report once, and the AUC every round that has one.

    A round in which every report was screened out, as after the model has diverged, never reached the rule.

    >>> metrics = pd.DataFrame({"attackers": [1, 3], "attackers_shut_out": [1, 0], "honest_shut_out": [0, 1]})
    >>> of_the_run(metrics, {"rule_seconds_per_round": 0.25}, per_round=4)
    {'tpr': 25.0, 'fpr': 25.0, 'auc': nan, 'rule_ms': 250.0}
    """

    def column(name: str) -> np.ndarray:
        return metrics[name].to_numpy(float) if name in metrics else np.full(len(metrics), math.nan)

    attackers, seconds = column("attackers"), manifest.get("rule_seconds_per_round")
    judged = column("screened") != per_round
    return {
        "tpr": 100 * _mean(column("attackers_shut_out"), attackers * judged),
        "fpr": 100 * _mean(column("honest_shut_out"), (per_round - attackers) * judged),
        "auc": _mean(column("detection_auc"), judged),
        TIME: math.nan if seconds is None else 1000 * float(seconds),
    }


def with_defended_accuracy(metrics: pd.DataFrame, attacked: bool, never_began: bool) -> pd.DataFrame:
    """Accuracy × (1 − ASR) under a backdoor, and else accuracy. An attack that never began gives no value."""
    is_backdoor = attacked and "asr" in metrics and metrics["asr"].notna().any()
    columns = {}
    for split in (split for split in ("", "val_") if f"{split}acc" in metrics):
        spared = 1 - metrics.get(f"{split}asr", math.nan) / 100 if is_backdoor else 1.0
        columns[split + DEFENDED] = metrics[f"{split}acc"] * (math.nan if never_began else spared)
    return metrics.assign(**columns)


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    known = ~np.isnan(values) & (weights > 0)
    return float(np.average(values[known], weights=weights[known])) if known.any() else math.nan
