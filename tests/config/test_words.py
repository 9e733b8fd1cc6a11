"""A typed word is read by the type of its setting."""

import pytest
import yaml

from fedqv import Aggregator
from fedqv.config.values.annotations import typed


class Untyped(Aggregator):
    def __init__(self, value=None):
        self.value = value


def printed(cli, folder, text):
    (folder / "typed.yaml").write_text(text)
    status, out, err = cli("fit", "--config", "typed.yaml", "--print_config")
    assert status == 0, err
    return yaml.safe_load(out)


@pytest.mark.parametrize("word", ["2024_05_01", "1.10", "2024-05-01", "no", "010", "1e3", "12:30", "0x1f"])
def test_text_stays_as_typed(cli, folder, word):
    assert printed(cli, folder, f"out: {word}")["out"] == word
    assert yaml.safe_load(cli("fit", "--out", word, "--print_config")[1])["out"] == word


@pytest.mark.parametrize(("word", "number"), [("010", 10), ("08", 8), ("1_000", 1000), ("1e3", 1000), ("7.0", 7)])
def test_numbers_are_decimal(cli, folder, word, number):
    assert printed(cli, folder, f"seed: {word}")["seed"] == number
    assert printed(cli, folder, f"local: {{lr: {word}}}")["local"]["lr"] == number


def test_numbers_in_a_list_are_decimal(cli, folder):
    assert printed(cli, folder, "attackers: [010, 08]")["attackers"] == [10, 8]


@pytest.mark.parametrize(
    ("word", "value"), [("1e-3", 0.001), ("5", 5), ("'5'", "5"), ("true", True), ("wide", "wide"), ("[1, a]", [1, "a"])]
)
def test_an_argument_without_a_type_is_what_it_looks_like(cli, folder, word, value):
    text = f"aggregator: {{class_path: {__name__}.Untyped, init_args: {{value: {word}}}}}"
    found = printed(cli, folder, text)["aggregator"]["init_args"]["value"]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("given", "hint", "value"),
    [
        (2024, str | None, "2024"),
        ("0.5", int | str, "0.5"),
        ("5", int | str, 5),
        (100.0, int, 100),
        (100.0, int | float, 100.0),
        (["1e1"], tuple[int, ...], (10,)),
    ],
)
def test_a_number_takes_its_settings_type(given, hint, value):
    assert repr(typed("key", given, hint)) == repr(value)


def test_grid_labels_stay_as_typed(cli, folder, tiny_yaml):
    (folder / "grid.yaml").write_text("grid:\n  pace:\n    no: {local.lr: 0.01}\n    0.10: {local.lr: 0.1}\n")
    cli("fit", "--config", tiny_yaml, "--config", "grid.yaml", "--rounds", "1")
    labels = {yaml.safe_load(file.read_text())["pace"] for file in folder.glob("runs/*/labels.json")}
    assert labels == {"no", "0.10"}
