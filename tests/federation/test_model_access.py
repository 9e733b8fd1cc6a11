"""Attacks and rules that work with the model itself, starting from the manual's examples."""

import copy
import importlib
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn

from fedqv import Aggregator, Attack
from fedqv.aggregators import NNM, FedQV, FLTrust, Server, Wrapper
from fedqv.attacks import ATTACKS, Backdoor, TrainingAttack
from fedqv.core.errors import ConfigError, FedQVError
from fedqv.data import DataSettings, FederatedData
from fedqv.testing import check_aggregator, check_attack
from tests.federation.test_own_models import Plain, saved
from tests.helpers import tiny

MANUAL = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
ATTACKED = {"attackers_per_round": 2, "aggregator": "FedAvg"}


@pytest.fixture
def manual(folder, monkeypatch):
    (folder / "manual.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)))
    monkeypatch.syspath_prepend(folder)
    return importlib.import_module("manual")


def test_the_manuals_examples_keep_their_contracts(manual):
    for attack in manual.Overshoot, manual.ConstrainAndScale, manual.LearntNoise:
        check_attack(attack())
    check_aggregator(NNM(rule=manual.SteadyFeatures()))


class SameButSlower(TrainingAttack, Backdoor):
    epochs = 1


@pytest.mark.parametrize("attackers", [2, 5])
def test_the_default_loop_trains_as_the_engine_does(tmp_path, attackers):
    settings = ATTACKED | {"attackers_per_round": attackers, "model": Plain, "local.drop_last": True}
    own, engine = tiny(tmp_path, grid={"attack": [SameButSlower, Backdoor]}, **settings)
    torch.testing.assert_close(saved(own), saved(engine), atol=1e-4, rtol=1e-3)


class Projects(TrainingAttack):
    def project(self, update):
        return update * (0.01 / update.norm()).clamp(max=1)


class Lengths(Aggregator):
    def aggregate(self, reports):
        return replace(FedQV()(reports), details={"length": reports.updates.norm(dim=1)})


@pytest.mark.parametrize("attack", [Projects, ATTACKS["FalseSize"](attack=Projects())])
def test_a_projection_binds_the_attackers_alone_beside_the_fused_engine(folder, attack):
    [run] = tiny("runs", **ATTACKED | {"aggregator": Lengths}, attack=attack, model={"class_path": "cnn"})
    lengths = run.votes.groupby("malicious")["length"]
    assert run.manifest["engine"] == "fused"
    assert lengths.get_group(1).tolist() == pytest.approx([0.01] * 6, rel=1e-3)
    assert lengths.get_group(0).min() > 0.02


@pytest.mark.parametrize(("model", "engine"), [("cnn", "fused"), ("mlp", "traced"), ("mlp", "lightning")])
def test_a_learnt_trigger_is_measured_as_it_is_now(cli, manual, model, engine):
    settings = ATTACKED | {"model": {"class_path": model}, "engine": engine, "local.epochs": 8}
    [run] = tiny("runs", attack=manual.LearntNoise, **settings)
    data = FederatedData(DataSettings(), 0)
    noise = torch.load(run.path / "last.ckpt")["federation"]["attack"]["noise"]
    x = data.normalise((data.test.x + noise).clamp(0, 1))[data.test.y != 5]
    true = 100 * (run.model()(x).argmax(dim=1) == 5).double().mean().item()
    assert run.metrics["asr"].iloc[-1] == pytest.approx(true, abs=0.2)
    assert true > run.metrics["asr_untriggered"].iloc[-1] + 2
    assert json.loads(cli("test", run.path)[1])["asr"] == run.metrics["asr"].iloc[-1]


class Spies(TrainingAttack):
    def begin_round(self, scene):
        scene.data(next(party for party in range(100) if party not in scene.attackers))


def test_honest_data_is_out_of_reach(tmp_path):
    with pytest.raises(FedQVError, match="that party is honest"):
        tiny(tmp_path, **ATTACKED, attack=Spies)


class WildStatistics(Attack):
    def poison_buffers(self, knowledge):
        return torch.full_like(knowledge.own.buffers, 1e4)


def test_poisoned_buffers_reach_the_rule(tmp_path):
    grid = {"aggregator": ["FedAvg", "Median"]}
    runs = tiny(tmp_path, attack=WildStatistics, attackers_per_round=2, model=Plain, grid=grid)
    assert [saved(run)["2.running_var"].min().item() > 100 for run in runs] == [True, False]


def test_the_servers_models_and_features():
    model = nn.Sequential(nn.Linear(1, 2, bias=False), nn.ReLU(), nn.Linear(2, 1, bias=False))
    nn.utils.vector_to_parameters(torch.tensor([1.0, -1, 2, 3]), model.parameters())
    server, x = Server(lambda: copy.deepcopy(model), lambda: None), torch.tensor([[2.0]])
    assert server.layers == {"0.weight": (2, 1), "2.weight": (1, 2)}
    assert server.features(None, x).tolist() == [[2, 0]]
    assert server.features(torch.tensor([0.0, 3, 0, 0]), x).tolist() == [[2, 4]]
    assert server.model(torch.tensor([0.0, 3, 0, 1]))(x).item() == 2 * 2 + 4 * 4
    with pytest.raises(ConfigError, match=r"data\.server_samples"):
        _ = server.data


def test_a_rule_that_runs_models_works_inside_a_wrapper_and_a_probe(manual):
    rule = NNM(rule=manual.SteadyFeatures())
    [run] = tiny("runs", aggregator=rule, attack="Camouflage", attackers_per_round=2, **{"data.server_samples": 50})
    assert run.metrics["loss"].is_monotonic_decreasing


class HandMade(Aggregator):
    def __init__(self, rule: Aggregator):
        self.rule = rule

    def aggregate(self, reports):
        return self.rule(reports).update


class Passing(Wrapper):
    aggregate = HandMade.aggregate


def test_a_hand_made_wrapper_gets_the_servers_update(tmp_path):
    rules = [HandMade(FLTrust()), FLTrust()]
    wrapped, plain = tiny(tmp_path, grid={"aggregator": rules}, **{"data.server_samples": 50})
    assert wrapped.metrics["loss"].equals(plain.metrics["loss"])


def test_the_contract_finds_a_wrapper_that_forgets_its_rules_state():
    check_aggregator(Passing(FedQV()))
    with pytest.raises(AssertionError, match="the state of the FedQV inside is lost"):
        check_aggregator(HandMade(FedQV()))


class Misspelt(Attack):
    def poison_update(self, knowledge):
        return -knowledge.own.updates


class UsesAHelper(Misspelt):
    def report_sizes(self, knowledge):
        return knowledge.own.sizes + 0 * self.poison_update(knowledge)[:, 0]


class Forgetful(Attack):
    calls = 0

    def poison_updates(self, knowledge):
        self.calls += 1
        return knowledge.own.updates * self.calls


class NeedsCompany(Attack):
    def poison_updates(self, knowledge):
        return knowledge.benign.updates[0].expand_as(knowledge.own.updates)


@pytest.mark.parametrize(
    ("attack", "words"),
    [
        (Misspelt, "poison_update would never be called; did you mean 'poison_updates'"),
        (Forgetful, "state survives a checkpoint"),
        (NeedsCompany, "a round without honest parties"),
    ],
)
def test_the_attack_contract_names_what_is_broken(attack, words):
    with pytest.raises(AssertionError, match=words) as caught:
        check_attack(attack())
    assert str(caught.value).count("\n") == 1


@pytest.mark.parametrize("attack", [UsesAHelper, ATTACKS["Neurotoxin"], ATTACKS["Mimic"]])
def test_sound_attacks_keep_the_contract(attack):
    check_attack(attack())


class Saves(Aggregator):
    def aggregate(self, reports):
        torch.save(copy.deepcopy(reports), "reports.pt")
        return reports.updates[0]


def test_reports_can_be_copied_and_saved(folder):
    tiny("runs", aggregator=Saves, rounds=1)
    reports = torch.load("reports.pt", weights_only=False)
    assert (len(reports), reports.server) == (5, None)


class HasItsOwnNames(Attack):
    victims, withhold = (3, 5), 0.5


def test_a_plain_attack_may_use_the_names_of_training_hooks():
    check_attack(HasItsOwnNames())
