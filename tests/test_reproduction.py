import math
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fedqv.config.grid import Cell, expand
from fedqv.config.parse import parse_config
from fedqv.experiments.plan.recipe import recipe
from fedqv.experiments.pretraining import _clean_settings
from fedqv.reporting.compare.statistics import summarize
from fedqv.reporting.compare.verdicts import DIFFERING, NOT_RUN
from paper_figures.scripts import __main__ as figures
from paper_figures.scripts import guarded, measured
from paper_figures.scripts.audited import Comparison
from paper_figures.scripts.claims import Check, Claim, claims
from paper_figures.scripts.engines import within_noise
from paper_figures.scripts.measured import Runs
from paper_figures.scripts.other_papers import PAPERS, _best
from paper_figures.scripts.pages import refreshed
from paper_figures.scripts.published import EXPERIMENTS, consistent, table_runs
from paper_figures.scripts.tables import paper_tables
from reproduce import results
from reproduce.run import NAMES, _is_asked_for
from tests.helpers import tiny


def made_up_result(seed, measured=True, **metrics):
    cell = SimpleNamespace(settings=SimpleNamespace(seed=seed))
    return SimpleNamespace(cell=cell, measured=measured, metrics=pd.DataFrame(metrics))


def test_cells_are_compared_on_the_seeds_that_all_of_them_have():
    done = {10: [1], 20: [0, 1, 2], 30: []}
    every = Runs([({"budget": b}, made_up_result(s, s in done[b], acc=[s])) for b in done for s in range(3)])
    runs = every.on_shared_seeds()
    assert [each.seeds for each in (every, runs, every.where(budget=30))] == ["1–3", "1", "0"]
    assert [cell.by_seed("acc") for cell in runs.split("budget").values()] == [{1: 1}, {1: 1}, {}]


def test_the_verdict_on_a_claim():
    every, half, few, none = (Check("", values, bool) for values in ([1, 1], [1, 0], [1, 0, 0], []))
    assert [check.verdict for check in (every, half, few, none)] == ["holds", "partly", "does not hold", "not run"]
    assert [Claim("", checks).verdict for checks in ([every, none], [every, few], [few])] == [
        "holds",
        "partly",
        "does not hold",
    ]
    assert [Claim("", checks).caveat for checks in ([every, none], [every], [none])] == [" (1 of 2 checks run)", "", ""]


def test_the_published_figures_pass_every_check_that_rests_on_them():
    def as_runs(*names):
        cells = measured.experiment(*names).entries if names in EXPERIMENTS.values() else []
        figures = {str(place): (place, result.cell.published) for place, result in cells}
        return Runs(
            [
                (place, made_up_result(0, **{c.figure.metric: [c.figure.value] for c in own}))
                for place, own in figures.values()
            ]
        )

    made = [check for claim in claims("published", as_runs) for check in claim.checks if check.values]
    assert [(len(check.values), check.verdict) for check in made] == [(n, "holds") for n in (36, 4, 8, 4, 4, 27, 3)]


def test_a_data_set_has_a_mean_over_attacks_only_once_all_of_them_are_run():
    gains = {"whole": {"Backdoor": -1, "Gaussian": 5}, "begun": {"Backdoor": -3, "Gaussian": None}}
    entries = [
        (
            {"data": data, "attack": attack, "malicious": 0.3, "method": method},
            made_up_result(1, gain is not None, acc=[50 + (gain or 0) * (method == "FedQV")]),
        )
        for data, column in gains.items()
        for attack, gain in column.items()
        for method in ("FedAvg", "FedQV")
    ]
    robustness = claims("made up", lambda *names: Runs(entries if names == measured.TABLE_1 else []))[1]
    assert [check.values for check in robustness.checks] == [[-1, 5, -3], [2], []]


def test_the_rates_without_a_verdict_are_those_that_no_unstamped_test_set_could_give():
    """An unstamped image that gets the target is an error, and about nine in ten lie outside the target class."""
    cells = [
        cell
        for n in EXPERIMENTS
        for cell in table_runs(n)["text"].split("data", "attack", "method", "malicious", "alpha").values()
    ]
    pairs = [(cell.published("acc"), rate) for cell in cells if (rate := cell.published("asr_untriggered"))]
    impossible = [rate for accuracy, rate in pairs if accuracy.value + 0.9 * rate.value > 100.5]
    assert [rate for _, rate in pairs if rate.no_verdict] == impossible
    assert sorted(rate.value for rate in impossible) == [18.11, 20.84, 22.99, 23.19, 28.26, 60.35]


def test_our_own_noise_does_not_count_toward_the_aim():
    cases = [("agrees", None), ("inconclusive", 4.1), ("inconclusive", 4), ("inconclusive", None), ("lower", 9)]
    findings = [SimpleNamespace(verdict=found, figure=SimpleNamespace(standard_error=error)) for found, error in cases]
    assert [consistent([finding]) for finding in findings] == [1, 1, 0, 0, 0]


def test_two_engines_differ_beyond_two_standard_errors():
    others = ([94, 102], [96.1, 104.1], [90])  # 2·√(3² + 4²) = 10 around 90
    assert [within_noise(summarize([87, 93]), summarize(other)) for other in others] == ["yes", "no", "not run"]


def test_the_reference_engine_has_result_files_of_its_own():
    reference, fast = (results.results_of(name) for name in ("reference_engine", "table1_mnist"))
    assert not {result.file for result in reference} & {result.file for result in fast}
    assert all(result.content["manifest"]["engine"] == "lightning" for result in reference if result.measured)


@pytest.mark.parametrize(("only", "count"), [(["f=1"], 12), (["1"], 21), (["data.similarity=0", "f=4", "IPM"], 1)])
def test_cells_are_picked_by_a_value_or_by_an_axis_and_its_value(only, count):
    options = SimpleNamespace(seeds=None, only=only)
    assert sum(_is_asked_for(each.cell, options) for each in results.results_of("other_papers/byzfl")) == count


def made_up(attack, accuracies, asr):
    """Runs with these accuracies by seed, and this curve of the attack's success."""
    return Runs([({"attack": attack}, made_up_result(seed, acc=acc, asr=asr)) for seed, acc in accuracies.items()])


@pytest.mark.parametrize(
    ("attack", "ours", "asr", "expected"),
    [
        ("Backdoor", {0: 88, 2: 0}, [0] * 9 + [90], "met"),
        ("Backdoor", {0: 87.9}, [0] * 10, "missed"),
        ("Backdoor", {0: 90}, [10] * 10, "missed"),
        ("Backdoor", {0: 90}, [math.nan] * 10, "missed"),
        ("SignFlip", {0: 90}, [math.nan] * 10, "met"),
        ("Scaling", {0: 90}, [0] * 9 + [90], "missed"),
        ("Backdoor", {2: 90}, [0] * 10, "not run"),
    ],
)
def test_a_target_is_judged_on_shared_seeds_and_scaling_on_its_last_round(attack, ours, asr, expected, monkeypatch):
    monkeypatch.setattr(Runs, "has_trigger", attack != "SignFlip")
    oracle = made_up("Absent", {0: 90, 1: 99}, [0] * 10)
    assert Comparison(made_up(attack, ours, asr), oracle).verdict(allowed_loss=2) == expected


def test_one_seeds_backdoor_is_a_failure_whatever_the_mean(monkeypatch):
    monkeypatch.setattr(Runs, "has_trigger", True)
    runs = Runs(
        [({"attack": "Backdoor"}, made_up_result(seed, acc=[90], asr=[asr])) for seed, asr in enumerate([12, 2])]
    )
    assert Comparison(runs, runs).verdict(allowed_loss=2) == "missed"
    assert guarded.figures(runs) == "90.00 ± 0.00, ASR 7.0 (1 of 2)"


def test_a_rate_is_judged_beside_the_unpoisoned_one_of_the_same_seeds():
    rates = [("Edge", 0, 30), ("Edge", 1, 99), ("Edge, unpoisoned", 0, 20), ("Learnt", 0, 30), ("Learnt", 1, 20)]
    runs = Runs([({"case": case}, made_up_result(seed, asr=[asr], asr_unpoisoned=[19])) for case, seed, asr in rates])
    assert guarded.beside_unpoisoned(runs, "Edge") == "30.0 (20.0)"
    assert guarded.beside_unpoisoned(runs, "Learnt") == "25.0 (19.0), missed in 1 of 2"  # The mean alone would pass.


def test_every_published_figure_has_a_cell_with_three_seeds():
    findings = [finding for number in EXPERIMENTS for finding in table_runs(number)["text"].findings]
    named = Counter(
        each.figure for n in EXPERIMENTS for _, r in table_runs(n)["text"].entries for each in r.cell.published
    )
    assert [named[finding.figure] for finding in findings] == [3] * 236
    assert not any(finding.counterpart.changed for finding in findings)


def test_every_committed_result_is_a_whole_run_of_some_config():
    cells = [results.results_of(name, protocol) for name in NAMES for protocol in results.protocols_of(name)]
    wanted = {result.file: result for config in cells for result in config}
    for file in set(results.RESULTS.iterdir()) - {results.STUDIES}:
        assert len(wanted[file].metrics) == wanted[file].cell.settings.rounds


def test_every_figure_of_the_other_papers_is_measured():
    tables = [measured.experiment(f"other_papers/{paper}").findings for paper in PAPERS]
    assert [len(findings) for findings in tables] == [20, 16, 4]
    assert [{finding.counterpart.cases for finding in findings} for findings in tables] == [{1}, {3}, {1}]
    assert NOT_RUN not in {finding.verdict for findings in tables for finding in findings}


def test_every_cell_that_differs_from_byzfls_map_was_run_in_byzfl():
    rerun = {(f"{run['similarity']:g}", str(run["f"])) for run in results.byzfl_runs()}
    findings = measured.experiment("other_papers/byzfl").findings
    differing = [dict(finding.figure.place) for finding in findings if finding.verdict in DIFFERING]
    assert differing and {(place["data.similarity"], place["f"]) for place in differing} <= rerun


def test_seeds_are_averaged_before_the_best_point_is_taken_as_byzfl_does():
    assert [_best(seeds) for seeds in ([[10, 40], [30, 20]], [[10, 40]], [])] == ["30.0 (40.0, 30.0)", "40.0", NOT_RUN]


def test_the_measured_cifar_run_is_the_one_that_the_example_starts_from():
    [example], [clean] = expand(results.CONFIGS["cifar10_modern"][:1]), results.results_of("cifar10_modern")
    assert recipe(clean.cell.settings) == recipe(_clean_settings(example.settings))


def test_a_kept_run_reads_back(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "RESULTS", tmp_path)
    [run] = tiny(tmp_path / "runs", attack="Backdoor")
    settings = parse_config(run.config)
    result = results.Result(Cell(settings, {}, {}))
    assert not result.measured
    results.keep(settings, run)
    for column in ("round", "acc", "asr", "loss"):
        assert result.metrics[column].tolist() == pytest.approx(run.metrics[column].tolist(), rel=5e-4)
    assert result.votes["weight"].tolist() == pytest.approx(run.votes["weight"].tolist(), rel=5e-4)


def test_the_committed_tables_are_those_of_the_committed_results():
    generated = figures.page_tables()
    for page in figures.PAGES:
        assert refreshed(page, generated) == page.read_text(encoding="utf-8"), "run `make figures`"
    for name, table in paper_tables().items():
        assert table.latex() == Path(figures.OUTPUT, f"{name}.tex").read_text(encoding="utf-8"), "run `make figures`"


@pytest.mark.parametrize("draw", figures.FIGURES, ids=lambda draw: draw.__name__)
def test_every_figure_draws_measured_data(draw, monkeypatch):
    def drawn():
        parts = [part for axes in draw().axes for part in (*axes.lines, *axes.images, *axes.collections, *axes.patches)]
        getters = ("get_xydata", "get_array", "get_offsets", "get_bbox")
        return [repr(getattr(part, name)()) for part in parts for name in getters if hasattr(part, name)]

    before, metrics, studies = drawn(), results.Result.metrics.func, measured.studies()
    halved = {rule: (np.array(gaps) / 2).tolist() for rule, gaps in studies["gaps"].items()}
    monkeypatch.setattr(results.Result, "metrics", property(lambda result: metrics(result).eval("acc = acc / 2")))
    monkeypatch.setitem(studies, "gaps", halved)
    assert drawn() != before
