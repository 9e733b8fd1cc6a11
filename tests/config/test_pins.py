from pathlib import Path

import pytest

from fedqv.config.grid import expand
from fedqv.core.errors import ConfigError
from fedqv.experiments.plan.recipe import recipe

REPRODUCE = Path(__file__).parents[2] / "reproduce"
TABLE1, OVERLAY = REPRODUCE / "table1_mnist.yaml", REPRODUCE / "protocols/as_released.yaml"
ONE_ROW = {"attack": "Backdoor", "seed": 0}
RULES = {
    "grid": {
        "rule": {
            "Mean": {"aggregator": "FedAvg"},
            "Krum, f = 2": {"aggregator": "Krum", "aggregator.f": 2},
            "Trust": {"aggregator": "FLTrust", "data.server_samples": 200},
        }
    }
}


def rules(cells):
    return [(cell.settings.aggregator.class_path, cell.settings.data.server_samples) for cell in cells]


def test_a_label_pins_an_axis_of_any_name():
    cells = expand([RULES], {"rule": "trust"})
    assert (rules(cells), cells[0].labels) == ([("FLTrust", 200)], {"rule": "Trust"})


@pytest.mark.parametrize(
    ("configs", "pin", "message"),
    [
        ([RULES], {"rule": "Trist"}, "no rule labelled 'Trist'; did you mean 'Trust'"),
        ([RULES], {"rules": "Trust"}, "did you mean 'rule'"),
        ([], {"rule": "Trust"}, "unknown setting 'rule'"),
        ([{"grid": {"case": [{"rounds": 1}, {"rounds": 2}]}}], {"case": "1"}, "variants of case have no labels"),
    ],
)
def test_a_pin_that_finds_nothing_is_an_error(configs, pin, message):
    with pytest.raises(ConfigError, match=message):
        expand(configs, pin)


def test_a_class_picks_its_variant_or_replaces_them_all_once():
    assert rules(expand([RULES], {"aggregator": "FLTrust"})) == [("FLTrust", 200)]
    [cell] = expand([RULES], {"aggregator": "TrimmedMean"})
    assert (rules([cell]), cell.labels, cell.given.get("aggregator.f")) == ([("TrimmedMean", 0)], {}, None)


def test_a_new_class_keeps_what_every_variant_sets_beside_it():
    threats = [{"attack": attack, "malicious": share} for attack in ("MinMax", "MinSum") for share in (0.1, 0.5)]
    cells = expand([{"grid": {"threat": threats}}], {"attack": "Gaussian"})
    assert [(cell.settings.attack.class_path, cell.settings.malicious) for cell in cells] == [
        ("Gaussian", 0.1),
        ("Gaussian", 0.5),
    ]


@pytest.mark.parametrize(("rule", "label"), [("FedAvg", "Baseline"), ("Krum", "Ours"), ("Median", "Ours")])
def test_a_class_does_not_overwrite_a_variant_that_names_another(rule, label):
    config = {"aggregator": "Krum", "grid": {"case": {"Ours": {}, "Baseline": {"aggregator": "FedAvg"}}}}
    [cell] = expand([config], {"aggregator": rule})
    assert (cell.labels["case"], cell.settings.aggregator.class_path) == (label, rule)


def test_a_flag_pins_an_axis_whose_name_resembles_an_option(cli, folder):
    (folder / "a.yaml").write_text("grid: {shared: {some: {rounds: 7}, all: {rounds: 8}}}")
    status, out, _ = cli("fit", "--config", "a.yaml", "--shared", "all", "--print_config")
    assert (status, out.count("\nrounds: "), out.startswith("rounds: 8")) == (0, 0, True)
    assert "did you mean 'shard'" in cli("fit", "--shared", "all")[2]


def test_each_protocol_has_its_own_substitutes():
    found = [
        (cell.labels["protocol"], cell.settings.attack.class_path, cell.settings.aggregator.arguments.get("theta"))
        for cell in expand([TABLE1], ONE_ROW | {"aggregator": "FedQV"})
    ]
    assert found == [("authors-code-2022", "ReleasedBackdoor", 0), ("paper-description", "Backdoor", None)]
    [cell] = expand([TABLE1], ONE_ROW | {"aggregator": "FedQV", "protocol": "paper-description"})
    assert not cell.settings.local.drop_last


def test_an_overlay_takes_the_place_of_the_protocols():
    cells = expand([TABLE1, OVERLAY], {"seed": 0})
    assert len({str(recipe(cell.settings)) for cell in cells}) == len(cells) == 20
    assert cells[1].settings.aggregator.arguments == {"charge": "credits", "penalty": False, "on_empty": "uniform"}


def test_a_protocol_keeps_its_substitutes_when_one_of_its_settings_is_overridden():
    cells = expand([TABLE1, OVERLAY], ONE_ROW | {"local.drop_last": False})
    assert {(c.settings.attack.class_path, c.settings.local.drop_last) for c in cells} == {("ReleasedBackdoor", False)}


@pytest.mark.parametrize("content", ["rounds: 3", "grid: {other: {A: {}}}", "{rounds: 3, grid: {protocol: {A: {}}}}"])
def test_a_file_in_an_axis_must_hold_that_axis_alone(tmp_path, content):
    (tmp_path / "shared.yaml").write_text(content)
    (tmp_path / "table.yaml").write_text("grid: {protocol: [shared.yaml]}")
    with pytest.raises(ConfigError, match=r"shared\.yaml is listed in grid\.protocol"):
        expand([tmp_path / "table.yaml"])
