import pytest

from fedqv import fit
from fedqv.config.grid import expand
from tests.reporting.folders import Folder, fedqv, part

THREAT = {"threat": ["attack", "malicious"]}


def add_threat(folder, label, share, axes, seed=0, **settings):
    folder.add("FedAvg", "MinMax", seed, settings={"malicious": share} | settings, labels={"threat": label}, axes=axes)


def columns_by_title(folder):
    return {sheet.title: sheet.columns for sheet in folder.layout().sheets}


@pytest.mark.parametrize(
    ("axes", "expected"),
    [
        (THREAT, {"sample, privacy.noise=0": ["Weak"], "sample, privacy.noise=5": ["Strong"]}),
        (None, {"sample": ["Strong", "Weak"]}),
    ],
    ids=["stored", "inferred"],
)
def test_a_setting_that_varies_with_a_label_by_chance_is_not_hidden_behind_it(folder, axes, expected):
    add_threat(folder, "Weak", 0.1, axes)
    add_threat(folder, "Strong", 0.5, axes, **{"privacy.noise": 5.0})
    assert columns_by_title(folder) == expected


def test_a_label_does_not_stand_for_an_argument_that_another_axis_sweeps(folder):
    axes = {"aggregator": ["aggregator", "aggregator.budget"], "aggregator.theta": ["aggregator.theta"]}
    folder.add(fedqv(budget=10.0, theta=0.1), labels={"aggregator": "Poor"}, axes=axes)
    folder.add(fedqv(budget=30.0, theta=0.2), labels={"aggregator": "Rich"}, axes=axes)
    assert folder.sheet().rows == ["Poor (theta=0.1)", "Rich (theta=0.2)"]


def test_a_label_stands_for_what_follows_from_its_settings(folder):
    axes = {"task": ["data.name"]}
    folder.add(labels={"task": "Digits"}, axes=axes)
    chosen = {"data.name": "cifar10", "model": part("resnet18"), "engine": "traced"}
    folder.add(settings=chosen, manifest={"data_checksum": "other"}, labels={"task": "Photos"}, axes=axes)
    assert folder.sheet().columns == ["Digits", "Photos"]


def test_a_label_stands_for_a_list_that_its_variant_reaches_into(folder):
    for label, patience in (("Hasty", 1), ("Patient", 9)):
        settings = {"trainer.callbacks": [part("EarlyStopping", patience=patience)]}
        folder.add(settings=settings, labels={"stop": label}, axes={"stop": ["trainer.callbacks.patience"]})
    assert folder.sheet().columns == ["Hasty", "Patient"]


@pytest.mark.parametrize(
    ("order", "columns"), [(["skew", "noise"], ["Even", "Skewed"]), (["noise", "skew"], ["Loud", "Quiet"])]
)
def test_the_grids_first_axis_gets_the_columns(folder, order, columns):
    axes = {name: [{"skew": "data.alpha", "noise": "privacy.noise"}[name]] for name in order}
    for skew, alpha in (("Skewed", 0.1), ("Even", 9.0)):
        for noise, level in (("Quiet", 0.0), ("Loud", 1.0)):
            settings = {"data.alpha": alpha, "privacy.noise": level}
            folder.add(settings=settings, labels={"skew": skew, "noise": noise}, axes=axes)
    assert [sheet.columns for sheet in folder.layout().sheets] == [columns] * 2


def test_older_runs_and_those_of_another_grid_join_the_cells_of_new_ones(folder):
    for label, share in (("Weak", 0.1), ("Strong", 0.5)):
        add_threat(folder, label, share, None)
        add_threat(folder, label, share, THREAT, seed=1)
        folder.add("FedAvg", "MinMax", 2, settings={"malicious": share}, axes={"malicious": ["malicious"]})
    seeds = {column: [record.seed for record in cell] for (_, column), cell in folder.sheet().cells.items()}
    assert seeds == {"Strong": [0, 1, 2], "Weak": [0, 1, 2]}


def test_a_cell_knows_what_its_variants_give_and_substitute():
    swap = {"substitute": {"attack": {"MinMax": "MinSum"}}, "local": {"lr": 0.1}}
    rule = {"class_path": "FedQV", "init_args": {"theta": 0.1}}
    (cell,) = expand([{"grid": {"protocol": {"Theirs": swap}, "aggregator": [rule]}}])
    assert list(cell.axes.items()) == [
        ("protocol", ["attack", "local.lr"]),
        ("aggregator", ["aggregator", "aggregator.theta"]),
    ]


def test_the_axes_reach_the_report_from_the_grid(tmp_path):
    grid = {"pace": {"Slow": {"local.lr": 0.01}, "Fast": {"local.lr": 0.1}}, "seed": [0]}
    tiny = {"model": "mlp", "engine": "lightning", "per_round": 5, "local.epochs": 1, "wandb.mode": "disabled"}
    for pace, rounds in (("Slow", 1), ("Fast", 2)):
        (run,) = fit([tiny | {"grid": grid}, {"pace": pace}], rounds=rounds, workers=1, out=str(tmp_path))
        assert list(run.axes.items()) == [("pace", ["local.lr"]), ("seed", ["seed"])]
    expected = {"sample, NoAttack, rounds=1": ["Slow"], "sample, NoAttack, rounds=2": ["Fast"]}
    assert columns_by_title(Folder(tmp_path)) == expected
