import pytest

from fedqv.config.grid import expand
from fedqv.core.errors import ConfigError

GRID = {
    "grid": {
        "attack": ["Backdoor", "LabelFlip"],
        "aggregator": {"Alone": "FedQV", "Joined": {"class_path": "FedQV", "init_args": {"defence": "MultiKrum"}}},
    }
}


def test_a_substitute_takes_the_cells_place_and_its_arguments():
    swaps = {"attack": {"backdoor": {"class_path": "DBA", "init_args": {"target": 1, "factor": 2}}}}
    cells = expand([GRID, {"substitute": swaps}], {"attack.target": 3})
    assert [(cell.coordinates["attack"], cell.settings.attack.class_path) for cell in cells[::2]] == [
        ("Backdoor", "DBA"),
        ("LabelFlip", "LabelFlip"),
    ]
    assert cells[0].settings.attack.arguments == {"target": 3, "factor": 2}


def test_a_part_is_matched_by_all_its_classes():
    cells = expand([GRID, {"substitute": {"aggregator": {"FedQV + MultiKrum": "Median"}}}])
    assert [cell.settings.aggregator.names for cell in cells[:2]] == [["FedQV"], ["Median"]]


def test_a_flag_may_set_an_argument_that_only_the_substitute_takes():
    [cell] = expand([{"substitute": {"aggregator": {"FedQV": "Krum"}}}], {"aggregator.f": 2})
    assert cell.settings.aggregator.arguments == {"f": 2}


@pytest.mark.parametrize(
    ("substitute", "message"),
    [
        (["Backdoor"], "substitute must be a mapping"),
        ({"atack": {}}, "cannot swap 'atack'; did you mean 'attack'"),
        ({"attack": "DBA"}, "substitute.attack must be a mapping"),
        ({"attack": {"Bakdoor": "DBA"}}, "unknown attack 'Bakdoor'"),
        ({"attack": {"Backdoor": {"init_args": {"target": 1}}}}, "needs a class_path"),
        ({"attack": {"Backdoor": {"class_path": "DBA", "init_args": {"targt": 1}}}}, "DBA has no argument 'targt'"),
    ],
)
def test_a_mistake_is_named(substitute, message):
    with pytest.raises(ConfigError, match=message):
        expand([GRID, {"substitute": substitute}])
