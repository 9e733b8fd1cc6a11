import pytest
import yaml

from fedqv import Aggregator, fit
from fedqv.aggregators import AGGREGATORS, AssumesAttackers, FedQV, MultiKrum, TrimmedMean
from fedqv.aggregators.wrappers.base import rules_in
from fedqv.config.grid import expand
from fedqv.config.parse import parse_config, to_config
from fedqv.config.parts import parameters
from fedqv.experiments.plan.recipe import recipe
from fedqv.experiments.planning import make_plans
from fedqv.federation.build import assumptions, build_aggregator
from tests.federation.test_rounds import Normalised
from tests.helpers import TINY, tables, tiny

WITH_F = [name for name, cls in AGGREGATORS.items() if "f" in parameters(cls)]


def parsed(aggregator, **settings):
    return parse_config({"aggregator": aggregator, "attack": "SignFlip", "data.server_samples": 10} | settings)


def assumed(aggregator, **settings):
    rules = rules_in(build_aggregator(parsed(aggregator, **settings)))
    return [rule.f for rule in rules if isinstance(rule, AssumesAttackers)]


@pytest.mark.parametrize(
    ("settings", "f"),
    [
        ({}, 3),
        ({"malicious": 0.1}, 1),
        ({"malicious": 0.11}, 2),
        ({"malicious": 0}, 1),
        ({"attack": "NoAttack", "attackers_per_round": 4}, 1),
        ({"per_round": 20}, 6),
        ({"attackers_per_round": 2}, 2),
        ({"attackers": [0, 1, 2, 3], "data.parties": 20}, 2),
        ({"aggregator.f": 0}, 0),
        ({"aggregator.f": 1}, 1),
    ],
)
def test_f_is_the_number_of_attackers_to_expect(settings, f):
    assert assumed("TrimmedMean", **settings) == [f]
    assert to_config(parsed("TrimmedMean", **settings))["aggregator"]["init_args"]["f"] == f


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", WITH_F)
def test_f_stays_within_each_rules_limit(name):
    limit = {"Bulyan": 4, "Krum": 8, "MultiKrum": 8, "ReleasedMultiKrum": 8}.get(name, 9)
    assert assumed(name, per_round=20, malicious=0.9) == [limit]
    for per_round in range(7, 20):
        build_aggregator(parsed(name, per_round=per_round, malicious=0.9)).check(per_round)


def test_rules_inside_others_get_their_own_f():
    assert assumed("FedQV", **{"aggregator.defence": "MultiKrum"}) == [3]
    assert assumed("NNM", **{"aggregator.f": 2, "aggregator.rule": "TrimmedMean"}) == [2, 3]
    assert assumed("Bucketing", **{"aggregator.rule": "TrimmedMean"}) == [2]  # Of five buckets.
    assert assumed("DnC", **{"aggregator.filtering": 4}) == [2]


def test_the_assumption_is_spelt_out():
    assert assumptions(parsed("Bulyan")) == ["Bulyan assumes f = 1; expected attackers in a round: 3 of 10"]
    assert assumptions(parsed("FedQV")) == []


@pytest.mark.parametrize(
    ("aggregator", "settings", "named"),
    [
        ("TrimmedMean", {}, {"f": 3}),
        ("TrimmedMean", {"aggregator.f": 1}, {}),
        ("TrimmedMean", {"malicious": 0.1}, {}),
        ("FedQV", {}, {}),
        ("FedQV", {"rounds": 101}, {"renew_every": 100}),
        ("FedQV", {"rounds": 500, "aggregator.refill": 0}, {}),
        ("FedQV", {"rounds": 500, "aggregator.refill": 0.5}, {"refill": 0.5}),
        ("FedQV", {"data.parties": 12, "per_round": 12}, {"renew_every": 10}),
    ],
)
def test_a_name_changes_only_if_the_numbers_do(aggregator, settings, named):
    settings = parsed(aggregator, **settings)
    assert recipe(settings)["aggregator"] == {"class": aggregator, "arguments": named}
    assert recipe(parse_config(to_config(settings))) == recipe(settings)


class Holder(Aggregator):
    def __init__(self):
        self.rule = TrimmedMean()

    def aggregate(self, reports):
        return self.rule(reports)


class OwnDefault(MultiKrum):
    def __init__(self, f: int = 2):
        super().__init__(f)


class PassesOn(MultiKrum):
    def __init__(self, note: str = "", **arguments):
        super().__init__(**arguments)


def test_a_rule_that_a_plugin_makes_follows_the_run_under_a_new_name():
    assert assumed(Holder) == [3]
    assert recipe(parsed(Holder))["aggregator"]["derived_inside"] == ["f"]
    assert assumed(PassesOn) == [3]
    assert recipe(parsed(PassesOn, **{"aggregator.f": 1}))["aggregator"]["arguments"] == {}


def test_an_f_that_a_plugin_chose_is_kept():
    assert assumed(OwnDefault) == [2]
    assert recipe(parsed(OwnDefault, **{"aggregator.f": 1}))["aggregator"]["arguments"] == {"f": 1}
    changed = MultiKrum()
    changed.f = 2
    assert (assumed(changed), assumed(MultiKrum())) == ([2], [3])


def test_a_config_from_before_the_renewal_repeats_the_papers_rule(tmp_path):
    settings = {"rounds": 8, "data.parties": 5, "data.partition": "iid", "local.batch_size": 500}
    [renewed], [literal] = (tiny(tmp_path, aggregator=rule, **settings) for rule in (FedQV(), FedQV(refill=0)))
    fell = [run.votes.groupby("party")["budget"].is_monotonic_decreasing.all() for run in (renewed, literal)]
    assert fell == [False, True]

    config = yaml.safe_load((literal.path / "config.yaml").read_text())
    del config["aggregator"]["init_args"]["renew_every"]
    [repeat] = fit(config, out=tmp_path / "again")
    assert (repeat.path.name, tables(repeat)) == (literal.path.name, tables(literal))


def test_a_run_that_ended_before_its_first_renewal_is_continued(tmp_path, capfd):
    settings = {"data.parties": 5, "data.partition": "iid", "local.batch_size": 500}
    tiny(tmp_path / "continued", rounds=5, **settings)
    [continued], [straight] = (tiny(tmp_path / out, rounds=7, **settings) for out in ("continued", "straight"))
    assert "continues from" in capfd.readouterr().err
    assert tables(continued) == tables(straight)


def test_a_plugin_that_used_to_average_statistics_does_not_take_its_old_folder():
    plans = make_plans(expand([TINY, {"model": Normalised, "grid": {"aggregator": [Holder, "Median", "FedAvg"]}}]))
    assert [plan.code.get("buffers") for plan in plans] == ["median, weights or not", "median", None]
