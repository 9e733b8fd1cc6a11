import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedqv.core.errors import ConfigError
from fedqv.reporting.collect.layout import lay_out
from fedqv.reporting.collect.records import Record
from fedqv.reporting.collect.settings import effective_settings
from tests.reporting.folders import config_of, fedqv, part

THREATS = {"Weak": ("MinMax", 0.1), "Strong": ("MinMax", 0.5), "Hidden": (part("Backdoor", target=5), 0.1)}


def seeds_by_cell(sheet):
    return {place: [record.seed for record in cell] for place, cell in sheet.cells.items()}


def add_threats(folder):
    for label, (attack, share) in THREATS.items():
        for aggregator in ("FedAvg", fedqv()):
            folder.add(aggregator, attack, settings={"malicious": share}, labels={"threat": label})


def test_aggregators_go_down_and_attacks_across_with_the_baselines_first(folder):
    for aggregator in ("Bulyan", fedqv(defence=part("MultiKrum", keep=None)), "FedAvg"):
        for attack in ("Backdoor", "NoAttack"):
            folder.add(aggregator, attack)
    sheet = folder.sheet()
    assert (sheet.title, sheet.columns) == ("sample", ["NoAttack", "Backdoor"])
    assert sheet.rows == ["FedAvg", "Bulyan", "MultiKrum + FedQV"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"settings": {"rounds": 3}}, "rounds=3"),
        ({"settings": {"engine": "lightning"}}, "engine=lightning"),
        ({"settings": {"data.name": "/home/me/scans.npz"}}, "scans.npz"),
        ({"settings": {"malicious": 0.5}}, "malicious=0.5"),
        ({"settings": {"privacy.clip": 1.0}}, "privacy.clip=1"),
        ({"settings": {"model": part("cnn", dropout=0.1)}}, "model.dropout=0.1"),
        ({"settings": {"trainer.callbacks": [part("EarlyStopping")]}}, "EarlyStopping"),
        ({"settings": {"added_later": 1}}, "added_later=1"),
        ({"settings": {"aggregator": fedqv(theta=0.1)}}, "FedQV (theta=0.1)"),
        ({"settings": {"aggregator": part("mine.FedQV")}}, "mine.FedQV"),
        ({"settings": {"aggregator": fedqv() | {"python_object": "abc"}}}, "python_object=abc"),
        ({"manifest": {"data_checksum": "edited"}}, "data.checksum=edited"),
        ({"manifest": {"results_version": 2}}, "results_version=2"),
        ({"manifest": {"code": {"aggregator": "abc"}}}, "code=abc"),
    ],
)
def test_a_run_that_differs_is_set_apart_by_name(folder, change, words):
    folder.add(fedqv(), "Backdoor", seed=0)
    folder.add(fedqv(), "Backdoor", seed=1, **change)
    cells = [(sheet.title, *place, cell) for sheet in folder.layout().sheets for place, cell in sheet.cells.items()]
    names = {record.seed: " ".join(names) for *names, (record,) in cells}
    assert words in names[1]
    assert words not in names[0]


def test_settings_without_effect_do_not_split_a_cell(folder):
    folder.add(seed=0)
    folder.add(seed=1, settings={"out": "x", "wandb.group": "g", "data.root": "/d", "malicious": 0.9, "rounds": 2.0})
    assert seeds_by_cell(folder.sheet()) == {("FedAvg", "NoAttack"): [0, 1]}


def test_a_sweep_without_a_choice_of_attacks_becomes_the_columns(folder):
    for alpha in (10.0, 0.5, 2.0):
        folder.add(settings={"data.alpha": alpha})
    assert folder.sheet().columns == ["data.alpha=0.5", "data.alpha=2", "data.alpha=10"]


def test_arguments_as_rows_and_columns(folder):
    for theta in (0.1, 0.25):
        for budget in (10.0, 30.0):
            folder.add(fedqv(theta=theta, budget=budget), "Backdoor")
    sheet = folder.sheet(["aggregator.theta"], ["aggregator.budget"])
    assert (sheet.rows, sheet.columns) == (["theta=0.1", "theta=0.25"], ["budget=10", "budget=30"])
    assert sheet.title == "sample, FedQV, Backdoor"


def test_a_free_axis_names_the_columns_or_the_rows(folder):
    add_threats(folder)
    assert folder.sheet().columns == ["Hidden", "Strong", "Weak"]
    sheet = folder.sheet(["threat"])
    assert (sheet.rows, sheet.columns) == (["Hidden", "Strong", "Weak"], ["FedAvg", "FedQV"])


def test_a_label_is_dropped_where_it_would_be_untrue(folder):
    add_threats(folder)
    sheet = folder.sheet(["aggregator", "attack"], ["malicious"])
    assert sheet.rows == ["FedAvg, Backdoor", "FedAvg, MinMax", "FedQV, Backdoor", "FedQV, MinMax"]
    assert sheet.columns == ["malicious=0.1", "malicious=0.5"]


def test_a_label_may_stand_for_more_than_the_aggregator(folder):
    folder.add("FedAvg", settings={"privacy.noise": 1.0}, labels={"method": "Noisy"})
    folder.add(fedqv(), labels={"method": "Voted"})
    assert folder.sheet().rows == ["Noisy", "Voted"]


def test_equal_settings_get_one_name_whichever_grid_came_first(folder):
    folder.add(fedqv(), seed=0, labels={"aggregator": "Theirs"})
    folder.add(fedqv(), seed=1)
    folder.add(fedqv(), seed=2, labels={"aggregator": "Ours"})
    folder.add(fedqv(), "Backdoor", labels={"aggregator": "Ours"})
    assert seeds_by_cell(folder.sheet()) == {("Ours", "NoAttack"): [0, 1, 2], ("Ours", "Backdoor"): [0]}


def test_one_label_on_two_settings_is_two_rows(folder):
    for seed, theta in enumerate((0.1, 0.2)):
        folder.add(fedqv(theta=theta), seed=seed, labels={"aggregator": "Ours"})
    assert folder.sheet().rows == ["Ours (theta=0.1)", "Ours (theta=0.2)"]


def test_an_edited_plugin_is_another_row_in_every_column(folder):
    for code, values in {"old": [10, 11], "new": [90, 91, 92]}.items():
        for attack in ("NoAttack", "Backdoor"):
            folder.add_seeds("mine.Rule", attack, values, manifest={"code": {"aggregator": code}})
    cells = folder.sheet().cells
    assert [record.value("acc", 1) for record in cells["Rule (code=old)", "Backdoor"]] == [10, 11]
    assert [record.value("acc", 1) for record in cells["Rule (code=new)", "NoAttack"]] == [90, 91, 92]


def test_an_edited_attack_is_another_column(folder):
    for code in ("old", "new"):
        folder.add("FedAvg", "mine.Harm", manifest={"code": {"attack": code}})
    assert sorted(folder.sheet().columns) == ["Harm (code=new)", "Harm (code=old)"]


def test_a_seed_that_was_run_twice_for_no_recorded_reason_is_not_averaged_with_itself(folder):
    first, _ = (folder.add(code=code) for code in ("old", "new"))
    assert [len(cell) for sheet in folder.layout().sheets for cell in sheet.cells.values()] == [1, 1]
    assert f"{first.name} stands apart" in folder.notes[0]


def test_seeds_of_one_plugin_stay_together_across_the_change_of_digests(folder):
    folder.add("mine.Rule", seed=0, manifest={"code": {"aggregator": "was"}})
    code = {"aggregator": "now", "trainer.callbacks": "any"}
    folder.add("mine.Rule", seed=1, manifest={"code": code, "former_digests": {"was": "now"}})
    assert seeds_by_cell(folder.sheet()) == {("Rule", "NoAttack"): [0, 1]}


@pytest.mark.parametrize(("drop_last", "offset", "groups"), [(False, 1.0, 1), (True, 1.0, 2), (False, 0.0, 2)])
def test_a_setting_or_argument_that_older_runs_lack_splits_them_only_off_its_default(folder, drop_last, offset, groups):
    folder.add(fedqv(), seed=0, settings={"local": {"epochs": 5}})
    folder.add(fedqv(credit_offset=offset), seed=1, settings={"local": {"epochs": 5, "drop_last": drop_last}})
    assert sum(len(sheet.cells) for sheet in folder.layout().sheets) == groups


def test_a_failure_that_was_mended_is_only_a_note(folder):
    folder.add("mine.Rule", status="failed", code="old")
    folder.add("mine.Rule", code="new")
    assert seeds_by_cell(folder.sheet()) == {("Rule", "NoAttack"): [0]}
    assert "a later try" in folder.notes[0]


def test_a_copied_run_counts_once(folder):
    run = folder.add()
    shutil.copytree(run, folder.path / "backup" / run.name)
    assert seeds_by_cell(folder.sheet()) == {("FedAvg", "NoAttack"): [0]}
    assert "a copy of" in folder.notes[0]


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        (["agregator"], [], "did you mean 'aggregator'"),
        ([], ["zzz"], "--columns: no run has .* choose from aggregator, attack, threat, malicious"),
        (["seed"], [], "mean over seeds"),
        (["attack"], ["attack"], "named twice"),
    ],
)
def test_a_bad_axis_is_explained(folder, rows, columns, message):
    add_threats(folder)
    with pytest.raises(ConfigError, match=message):
        folder.layout(rows, columns)


CONFIGS = st.builds(
    config_of,
    st.sampled_from(["FedAvg", "mine.FedAvg", fedqv(), fedqv(theta=0.1), fedqv(defence=part("MultiKrum", keep=3))]),
    st.sampled_from(["NoAttack", "MinMax", part("Backdoor", target=1), part("Backdoor", target="1")]),
    st.just(0),
    st.fixed_dictionaries(
        {},
        optional={
            "malicious": st.just(0.1),
            "attackers": st.just([1]),
            "rounds": st.just(9),
            "privacy.clip": st.just(1.0),
            "data.name": st.sampled_from(["a/x", "b/x"]),
        },
    ),
)
LABELS = st.dictionaries(st.sampled_from(["aggregator", "attack", "free"]), st.sampled_from(["A", "B", "FedAvg"]))
SIDES = st.lists(st.sampled_from(["aggregator", "attack", "data", "rounds", "privacy.clip"]), unique=True, max_size=3)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(CONFIGS, LABELS), min_size=1, max_size=8), SIDES, st.integers(0, 2))
def test_runs_share_a_cell_exactly_when_their_settings_are_equal(runs, names, split):
    records = [
        Record(None, "", seed, effective_settings(config), 0, labels=labels)
        for seed, (config, labels) in enumerate(runs)
    ]
    cells = [cell for sheet in lay_out(records, names[:split], names[split:]).sheets for cell in sheet.cells.values()]
    assert sorted(record.seed for cell in cells for record in cell) == list(range(len(runs)))
    assert all(record.settings == cell[0].settings for cell in cells for record in cell)
    assert len(cells) == len({frozenset(record.settings.items()) for record in records})


def test_a_title_passes_over_what_most_titles_share(folder):
    for change in ({}, {"rounds": 3}, {"engine": "lightning"}):
        folder.add(settings=change)
    layout = folder.layout(columns=["attack"])
    assert [sheet.title for sheet in layout.sheets] == ["sample", "sample, engine=lightning", "sample, rounds=3"]
    assert layout.meanings["sample"] == "rounds=2, engine=fused"
