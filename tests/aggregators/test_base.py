import copy
import inspect
import math
import pickle
import threading
from dataclasses import replace

import pytest
import torch

from fedqv.aggregators import NNM, Aggregator, FedAvg, FedQV, Median, Weighing, WeightedMean
from fedqv.core.errors import ConfigError, PluginError
from fedqv.core.reports import Outcome
from tests.aggregators.helpers import close, random_reports, reports_of


class Answers(Aggregator):
    def __init__(self, answer):
        self.answer = answer

    def aggregate(self, reports):
        return self.answer(reports)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("updates", math.nan),
        ("updates", -math.inf),
        ("sizes", math.inf),
        ("sizes", math.nan),
        ("sizes", 0),
        ("sizes", -5),
        ("scores", math.nan),
        ("scores", 1.001),
        ("scores", -1.001),
        ("buffers", math.nan),
    ],
)
def test_an_unsound_report_is_left_out(field, value):
    reports = reports_of([1, 50, 3], buffers=torch.tensor([[0.0], [50], [2]]))
    getattr(reports, field)[1] = value
    outcome = FedAvg()(reports)
    assert (outcome.update.item(), outcome.buffers.item()) == (2, 1)
    assert outcome.weights.tolist() == [0.5, 0, 0.5]
    assert outcome.details["screened"].tolist() == [0, 1, 0]


def test_a_finite_update_that_overflows_the_model_is_left_out():
    reports = reports_of([[3e38, 0], [0, 3e38]], global_model=torch.tensor([3e38, 0]))
    assert FedAvg()(reports).details["screened"].tolist() == [1, 0]


def test_rounding_above_one_passes_and_distances_have_no_range():
    assert not FedAvg()(reports_of([1], scores=[1 + 2e-7])).details["screened"].any()
    assert not FedQV(similarity="l2")(reports_of([1], scores=[-40])).details["screened"].any()


@pytest.mark.parametrize("count", [0, 2])
def test_a_round_without_a_sound_report_is_empty(count):
    outcome = Median()(reports_of(torch.full((count, 3), math.nan), buffers=torch.ones(count, 2)))
    assert outcome.empty
    assert (outcome.update.tolist(), outcome.weights.tolist(), outcome.buffers) == ([0, 0, 0], [0] * count, None)


def test_details_of_screened_parties_are_nan_and_missing_weights_stay_missing():
    rule = Answers(lambda reports: Outcome(reports.updates[0], details={"id": reports.parties}))
    outcome = rule(reports_of([math.nan, 1, 2], parties=[7, 8, 9]))
    close(outcome.details["id"], [math.nan, 8, 9])
    assert outcome.weights is None


def test_buffers_follow_the_weights_or_are_averaged_plainly_or_are_the_rules_own():
    reports = reports_of([1, 1], sizes=[1, 3], buffers=torch.tensor([[0.0], [2]]))
    assert FedAvg()(reports).buffers.item() == 1.5
    assert Median()(reports).buffers.item() == 1
    assert Answers(lambda _: Outcome(torch.ones(1), buffers=torch.tensor([7.0])))(reports).buffers.item() == 7


def test_weights_become_shares_and_all_zero_moves_nothing():
    reports = reports_of([1, 2])
    assert Answers(lambda _: Outcome(torch.ones(1), torch.tensor([1, 3])))(reports).weights.tolist() == [0.25, 0.75]
    assert Answers(lambda _: Outcome(torch.ones(1), torch.zeros(2)))(reports).update.item() == 0


def test_other_number_types_are_accepted():
    reports = replace(reports_of([1, 3]), sizes=torch.tensor([1, 1]))
    assert FedAvg()(replace(reports, updates=reports.updates.bfloat16().requires_grad_())).update.item() == 2
    update = Answers(lambda reports: reports.updates.numpy().mean(axis=0, dtype="float64"))(reports).update
    assert (update.item(), update.dtype) == (2, torch.float32)


@pytest.mark.parametrize("wrap", [lambda rule: rule, lambda rule: NNM(rule=rule)])
def test_a_rule_that_writes_to_its_reports_harms_nothing(wrap):
    def vandal(reports):
        for name in ("updates", "sizes", "scores", "parties", "global_model", "buffers"):
            getattr(reports, name).zero_()
        return reports.updates[0]

    reports = random_reports(buffers=torch.ones(10, 2))
    before = copy.deepcopy(reports)
    close(wrap(Answers(vandal))(reports).buffers, [1, 1])
    for name in ("updates", "sizes", "scores", "parties", "global_model", "buffers"):
        assert getattr(reports, name).equal(getattr(before, name))


@pytest.mark.parametrize("wrap", [lambda rule: rule, lambda rule: NNM(rule=rule)])
def test_an_exception_is_traced_to_the_users_line(wrap):
    class Faulty(Aggregator):
        def aggregate(self, reports):
            return torch.nn.functional.normalize(reports.updates, dim=5)

    line = inspect.getsourcelines(Faulty.aggregate)[1] + 1
    with pytest.raises(PluginError, match=rf"^Faulty.aggregate raised IndexError at \S*test_base.py:{line}: [^\n]+$"):
        wrap(Faulty())(random_reports())


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, r"the update as a tensor of shape \(1,\), not NoneType"),
        (torch.ones(2, 1), r"shape \(1,\), not \(2, 1\)"),
        (Outcome(torch.ones(1), torch.ones(3)), r"the weights as a tensor of shape \(2,\)"),
        (Outcome(torch.ones(1), torch.tensor([1, -1])), "negative or not finite"),
        (Outcome(torch.ones(1), torch.tensor([1, math.nan])), "negative or not finite"),
        (Outcome(torch.ones(1), details={"trust": 1.0}), r"details\['trust'\]"),
        (Outcome(torch.ones(1), details=None), "details as a dict"),
        (Outcome(torch.ones(1), buffers=torch.ones(4)), "the buffers"),
    ],
)
def test_an_unusable_answer_names_the_class_and_its_file(answer, message):
    with pytest.raises(PluginError, match=rf"Answers.aggregate \(\S*test_base.py:\d+\).*{message}"):
        Answers(lambda _: answer)(reports_of([1, 2], buffers=torch.ones(2, 1)))


@pytest.mark.parametrize(("base", "method"), [(Aggregator, "aggregate"), (WeightedMean, "weigh")])
def test_a_missing_method_is_named(base, method):
    with pytest.raises(PluginError, match=rf"^Blank.{method} is missing"):
        type("Blank", (base,), {})()(reports_of([1]))


def test_a_rules_own_refusal_passes_through():
    def refuse(reports):
        raise ConfigError("set something")

    with pytest.raises(ConfigError, match=r"^set something$"):
        Answers(refuse)(reports_of([1]))


def test_a_weighted_mean_needs_only_weigh():
    class ByScore(WeightedMean):
        def weigh(self, claims):
            return Weighing(claims.scores)

    assert ByScore()(reports_of([0, 4], scores=[0.25, 0.75])).update.item() == 3


def test_malformed_reports_are_refused():
    with pytest.raises(ValueError, match="names a party twice"):
        FedAvg()(reports_of([1, 2], parties=[4, 4]))
    with pytest.raises(ValueError, match=r"reports.sizes has the shape \(1,\)"):
        FedAvg()(reports_of([1, 2], sizes=[4]))


def test_as_a_callback_it_hands_its_outcome_to_the_federation_and_can_still_be_copied():
    class Federation:
        def __init__(self):
            self.cannot_be_copied = threading.Lock()

        def adopt(self, outcome):
            self.outcome = outcome

        def log(self):
            pass

    rule, federation = FedAvg(), Federation()
    rule.log = rule.log_dict = federation.log
    rule.on_train_batch_end(None, federation, {"reports": reports_of([1, 3])}, None, 0)
    assert federation.outcome.update.item() == 2
    assert vars(copy.deepcopy(rule)) == vars(pickle.loads(pickle.dumps(rule))) == {}


def weighs_equally(reports):
    return Outcome(reports.updates.mean(dim=0), torch.ones(len(reports)))


class Averages(Answers):
    averages_buffers = True


class FiltersThenAverages(FedAvg):
    def aggregate(self, reports):
        return weighs_equally(reports)


class FiltersThenVotes(FedQV):
    def aggregate(self, reports):
        return super().aggregate(reports)


@pytest.mark.parametrize(
    ("rule", "variance"),
    [
        (Answers(weighs_equally), 2),
        (FedQV(defence=Answers(weighs_equally)), 2),
        (FiltersThenAverages(), 2),
        (FiltersThenVotes(), 2),
        (Averages(weighs_equally), 34),
        (FedQV(defence=Averages(weighs_equally)), 34),
    ],
)
def test_a_plugin_that_gives_weights_averages_the_statistics_only_if_it_asks_to(rule, variance):
    close(rule(reports_of([1, 1, 1], buffers=torch.tensor([[1.0], [2], [99]]))).buffers, [variance])
