import math

import pandas as pd
import pytest
import yaml

from fedqv.config.published.reading import read_published
from fedqv.core.errors import ConfigError
from fedqv.experiments.plan.published import expand_with_figures
from fedqv.reporting.compare.published import Measurement, compare
from fedqv.reporting.compare.statistics import summarize
from fedqv.reporting.compare.verdicts import verdict
from fedqv.reporting.render.published_table import conclusion, published_table
from tests.helpers import TINY, tiny

PLAIN = "attack,malicious,value,standard_error\nIPM,0.3,90.5,0.25\nALIE,0.1,70,\n"
RULES = {"aggregator": ["FedAvg", "Median"]}


@pytest.fixture
def paper(folder):
    """Writes a config with these figures into a folder of its own, and returns its path."""

    def write(figures, grid=RULES, **settings):
        (folder / "paper").mkdir(exist_ok=True)
        (folder / "paper/figures.csv").write_text(figures)
        content = {"published": "figures.csv", "grid": grid, **settings}
        (folder / "paper/table.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
        return folder / "paper/table.yaml"

    return write


def judge(cells, curve):
    """The findings if each cell's run had the accuracies that `curve` makes of its coordinates."""
    runs = [Measurement(c.published, c.settings.seed, pd.DataFrame(curve(c.coordinates)), {}) for c in cells]
    [findings] = compare(runs).values()
    return findings


@pytest.mark.parametrize(
    ("published", "error", "ours", "expected"),
    [
        (90, None, [92], "agrees"),
        (90, None, [92.1], "differs in one seed"),
        (90, None, [92.1, 92.1], "higher"),
        (90, 0.3, [86.7, 87.5], "agrees"),  # 2 + 2·√(0.3² + 0.4²) = 3
        (90, 0.3, [86.5, 87.3], "lower"),
        (10.49, 0.5, [10, 60, 99], "inconclusive"),
        (50, 1, [], "not run"),
    ],
)
def test_the_verdict_on_a_figure(published, error, ours, expected):
    assert verdict(published, error, summarize(ours)) == expected


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode(),
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace("\n", "\r").encode(),
        PLAIN.replace(",", "\t").encode("utf-16"),
        "sep=;\nAttack;Malicious;Value\n\nIPM;30%;90,5 ± 0,25\nALIE;0,1;70 %\n;;\n".encode("cp1252"),
        b'Table 2\n# value, by eye\n,"attack", "malicious", "value",\n0, IPM ,0.30,90.5+/-.25,\n1,ALIE,.1,70\n',
        b"| attack | malicious | value |\n|---|--:|--:|\n| IPM | 0.3 | 90.5 $\\pm$ 0.25 |\n| ALIE | 1e-1 | **70** |\n",
        b"attack,malicious,value,standard deviation,seeds\nIPM,0.3,90.5,0.5,4\nALIE,0.1,70,-,\nMimic,0.1,n/a,,\n",
        (PLAIN + PLAIN).encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "f.csv").write_bytes(content)
    found = [(dict(f.place), f.value, f.standard_error) for f in read_published(tmp_path / "f.csv", []).figures]
    assert found == [
        ({"attack": "IPM", "malicious": "0.3"}, 90.5, 0.25),
        ({"attack": "ALIE", "malicious": "0.1"}, 70, None),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("PK\x03\x04", "is not text"),
        ("attack,accuracy\nIPM,9", "no header with a column `value`"),
        ("attack,value\n", "no figures below its header"),
        ("atack,value\nIPM,9", "unknown column 'atack'; did you mean 'attack'"),
        ("attack,Attack,value\nIPM,IPM,9", "two columns named 'attack'"),
        ("seed,value\n0,9", "a figure is a mean over seeds"),
        ("attack,value\n\nIPM,90,5", "line 3: '5' is in a column without a name"),
        ("attack,value\nIPM,ninety", "line 2: value must be a percentage from 0 to 100, not 'ninety'"),
        ("attack,value\nIPM,905", "from 0 to 100"),
        ("attack,value\nIPM,0.905", "write percentages"),
        ("attack,value\nIPM,9\n,8", "line 3: attack is empty"),
        ("attack,value\nIPM,9\nIPM,8", "lines 2 and 3 give one cell"),
        ("malicious,value\n0.1,9\nmany,9", "line 3: malicious must be a number"),
        ("metric,value\nloss,9", "the metric cannot be 'loss'"),
        ("statistic,value\nmedian,9", "statistic must be"),
        ("value,standard_deviation\n9,1", "needs the number of runs"),
        ("value,standard_error\n9 ± 1,1", "the error is given twice"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, content, message):
    (tmp_path / "f.csv").write_text(content)
    with pytest.raises(ConfigError, match=message):
        read_published(tmp_path / "f.csv", [])


def test_a_misspelt_value_is_pointed_out(paper):
    with pytest.warns(UserWarning, match="line 3 has aggregator 'Medain' where the nearest cell has 'Median'"):
        expand_with_figures([paper("aggregator,value\nFedAvg,90\nMedain,80")])
    with pytest.raises(ConfigError, match=r"no figure in .* belongs to a cell"):
        expand_with_figures([paper("aggregator,value\nMean,90\nMedain,80")])


@pytest.mark.parametrize(
    ("later", "changed"),
    [
        ({"seed": 7, "out": "x", "workers": 1, "engine": "lightning", "wandb.mode": "disabled"}, ()),
        ({"rounds": "50", "aggregator": "median"}, ()),
        ({"rounds": 5}, ("rounds",)),
        ({"rounds": 100, "local.lr": 0.1}, ("local.lr", "rounds")),
        ({"data.name": "mnist"}, ("data.name",)),
        ({"init_from": "model.pt"}, ("init_from",)),
        ({"substitute": {"aggregator": {"Median": "Krum"}}}, ("aggregator",)),
        ({"grid": {"length": {"short": {"rounds": 5}}}}, ("rounds",)),
        ({"grid": {"protocol": {"another reading": {"local.lr": 0.1}}}}, ()),
    ],
)
def test_only_a_change_to_the_papers_setting_costs_the_verdict(paper, later, changed):
    cells = expand_with_figures([paper("aggregator,value\nFedAvg,90\nMedian,80", rounds=50)], later)
    finding = judge(cells, lambda _: {"acc": [80]})[-1]
    assert (finding.figure.value, finding.counterpart.changed) == (80, changed)
    assert finding.verdict == ("no verdict" if changed else "agrees")


def test_a_setting_that_the_file_states_guards_against_an_edited_config(paper):
    cells = expand_with_figures([paper("aggregator,rounds,value\nFedAvg,100,90\nMedian,100,80", rounds=5)])
    assert [cell.published[0].changed for cell in cells] == [("rounds",)] * 2


def test_a_flag_may_move_a_cell_onto_another_figure(paper):
    config = paper("attack,value\nIPM,90\nALIE,80", grid={}, attack="IPM")
    [cell] = expand_with_figures([config], {"attack": "ALIE"})
    assert [(each.figure.value, each.changed) for each in cell.published] == [(80, ())]


def test_a_flag_names_or_drops_the_file(paper):
    config = paper("aggregator,value\nFedAvg,90\nMedian,80")
    assert not any(cell.published for cell in expand_with_figures([config], {"published": "none"}))
    cells = expand_with_figures([config], {"published": "paper/figures.csv", "rounds": 2})
    assert [cell.published[0].changed for cell in cells] == [("rounds",)] * 2


@pytest.mark.parametrize(("statistic", "expected"), [("last", 40), ("best", 90), ("last 2", 65), ("last 9", 50)])
def test_a_figure_is_taken_over_the_rounds_that_were_evaluated(paper, statistic, expected):
    cells = expand_with_figures([paper(f"statistic,value\n{statistic},50", grid={})])
    assert judge(cells, lambda _: {"acc": [20, math.nan, 90, math.nan, 40]})[0].ours.mean == expected


def test_a_worst_case_is_the_worst_mean_and_needs_every_case(paper):
    config = paper("attack,metric,value\nworst,acc,61\nworst,asr,70", grid={"attack": ["IPM", "ALIE"], "seed": [0, 1]})
    values = {"IPM": {"0": 50, "1": 90}, "ALIE": {"0": 60, "1": 60}}

    def curve(place):
        return {metric: [values[place["attack"]][place["seed"]]] for metric in ("acc", "asr")}

    accuracy, success = judge(expand_with_figures([config]), curve)
    assert (accuracy.ours.mean, accuracy.counterpart.case, accuracy.verdict) == (60, "ALIE", "agrees")
    assert (success.ours.mean, success.counterpart.case) == (70, "IPM")
    assert judge(expand_with_figures([config], {"attack": "ALIE"}), curve)[0].verdict == "no verdict"


def test_cells_that_measure_one_figure_get_a_column_each(paper):
    config = paper(
        "# Note: It depends on the rate.\naggregator,value\nFedAvg,90\nMedian,80", RULES | {"local.lr": [0.1, 0.2]}
    )
    findings = judge(expand_with_figures([config]), lambda place: {"acc": [90 if place["local.lr"] == "0.1" else 50]})
    table = published_table(findings)
    assert [table.header, *table.rows] == [
        ["aggregator", "published", "local.lr=0.1", "verdict", "local.lr=0.2", "verdict"],
        ["FedAvg", "90.00", "90.00", "agrees", "50.00", "differs in one seed"],
        ["Median", "80.00", "90.00", "differs in one seed", "50.00", "differs in one seed"],
    ]
    assert conclusion(findings) == [
        "Under local.lr=0.1, 1 of 2 figures agrees with the paper (0 inconclusive, 1 different); "
        "under local.lr=0.2, 0 of 2 figures agree with the paper (0 inconclusive, 2 different).",
        "It depends on the rate.",
    ]


@pytest.mark.parametrize(("earlier", "expected"), [(70, "80.00"), (60, "80.00 ~")])
def test_a_last_round_far_from_the_last_ten_is_marked(paper, earlier, expected):
    findings = judge(expand_with_figures([paper("value\n80", grid={})]), lambda _: {"acc": [earlier] * 9 + [80]})
    assert published_table(findings).rows[0][2] == expected


def test_runs_keep_their_names_and_the_report_has_the_figures_without_the_file(cli, paper, folder):
    first, second = (run.metrics["acc"].iloc[-1] for run in tiny("runs", grid=RULES))
    config = paper(f"aggregator,value\nFedAvg,{first + 1:.2f}\nMedian,{second + 30:.2f}", **TINY)
    status, out, err = cli("fit", "--config", config)
    assert (status, "2 of 2 runs are finished already" in err) == (0, True)
    assert out.splitlines()[-1] == "1 of 2 figures agrees with the paper (0 inconclusive, 1 different)."
    _, out, err = cli("fit", "--config", config, "--rounds", 1, "--aggregator", "FedAvg")
    assert "No verdict where rounds is not as in the paper." in out
    assert "Cost: 1 round in 1 run, about 10 local steps" in err  # 5 parties with 60 samples, in batches of 30

    (folder / "paper/figures.csv").unlink()
    next(folder.glob("runs/*median*/published.json")).write_text('[{"figure": 1}]')
    status, out, err = cli("report", "runs", "--maps", 0)
    lines = [line.split() for line in out[out.index("Beside the figures of figures.csv") :].splitlines()]
    assert lines[1][1:] == ["published", "measured", "verdict", "rounds=1", "verdict"]
    assert lines[3][1:4] + lines[3][5:] == [f"{first + 1:.2f}", f"{first:.2f}", "agrees", "no", "verdict"]
    assert "published.json is damaged" in err
    assert all("agrees" in (folder / "runs" / name).read_text() for name in ("report.html", "report-tables.tex"))


def test_a_run_that_two_protocols_share_is_shown_under_both(cli, paper):
    protocols = {"A": {}, "B": {"substitute": {"aggregator": {"Median": "Krum"}}}}
    config = paper("aggregator,value\nFedAvg,99", {"protocol": protocols}, aggregator="FedAvg", **TINY)
    assert (
        cli("fit", "--config", config, "--protocol", "A")[0]
        == cli("fit", "--config", config, "--protocol", "B")[0]
        == 0
    )
    for command in ("report", "runs", "--maps", 0), ("fit", "--config", config):
        assert cli(*command)[1].count("differs in one seed") == 2


def test_a_narrow_terminal_gets_whole_figures_and_the_report_names_the_protocols(cli, paper, monkeypatch):
    protocols = {"the-first-reading": {"aggregator.theta": 0.1, "aggregator.budget": 9}, "the-second-reading": {}}
    config = paper("aggregator,value\nFedQV,98.25 ± 0.75", {"protocol": protocols}, aggregator="FedQV", **TINY)
    for name, value in {"COLUMNS": "70", "FORCE_COLOR": "1", "TERM": "dumb"}.items():
        monkeypatch.setenv(name, value)
    out = cli("fit", "--config", config)[1]
    assert "98.25 ± 0.75" in out and out.count("differs in one seed") == 2
    assert "theta=" not in cli("report", "runs", "--maps", 0)[1]
