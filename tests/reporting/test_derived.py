import math

import pandas as pd
import pytest

from fedqv.config.grid import expand
from fedqv.config.parse import to_config
from fedqv.reporting.collect.derived_figures import of_the_run
from tests.reporting.folders import part

SHARES = {
    "threat": [{"attack": "NoAttack"}, *({"attack": "SignFlip", "malicious": share} for share in (0.1, 0.3, 0.5))]
}


def add_grid(folder, as_released=False, **config):
    for cell in expand([config]):
        config = to_config(cell.settings)
        rule, attack, seed = (config.pop(key) for key in ("aggregator", "attack", "seed"))
        if as_released:
            del rule["init_args"]["renew_every"]
        folder.add(rule, attack, seed, settings=config)


@pytest.mark.parametrize(
    ("rule", "name"),
    [
        ("TrimmedMean", "TrimmedMean"),
        (part("FedQV", defence="MultiKrum"), "MultiKrum + FedQV"),
        (part("Bucketing", rule="TrimmedMean"), "TrimmedMean + Bucketing"),
    ],
)
def test_a_rule_keeps_one_row_while_its_f_follows_the_attackers(folder, rule, name):
    add_grid(folder, aggregator=rule, grid=SHARES)
    sheet = folder.sheet()
    assert (sheet.rows, len(sheet.columns)) == ([name], 4)


def test_a_sweep_over_f_keeps_its_numbers(folder):
    add_grid(folder, aggregator="TrimmedMean", attack="SignFlip", grid={"aggregator.f": [1, 3]})
    assert folder.sheet().rows == ["TrimmedMean (f=1)", "TrimmedMean (f=3)"]


def test_fedqv_keeps_one_row_while_its_renewal_follows_the_rounds_size(folder):
    add_grid(folder, grid={"per_round": [10, 20, 50]})
    assert folder.sheet().rows == ["FedQV"]


@pytest.mark.parametrize(("rounds", "rows"), [(100, 1), (101, 2)])
def test_runs_from_before_the_renewal_stand_apart_only_if_it_acts(folder, rounds, rows):
    add_grid(folder, as_released=True, rounds=rounds, seed=0)
    add_grid(folder, rounds=rounds, seed=1)
    assert len(folder.sheet().rows) == rows


@pytest.mark.parametrize(("before", "expected"), [(0.5, 50), (math.nan, math.nan)], ids=["weights", "no weights"])
def test_the_rounds_of_a_diverged_model_are_not_held_against_the_rule(before, expected):
    columns = dict.fromkeys(("attackers_shut_out", "honest_shut_out", "detection_auc"), (before, 1, 1))
    figures = of_the_run(pd.DataFrame({"attackers": 2, "screened": [1, 4, 4], **columns}), {}, per_round=4)
    assert [figures["tpr"], figures["fpr"], 100 * figures["auc"]] == pytest.approx([expected] * 3, nan_ok=True)
