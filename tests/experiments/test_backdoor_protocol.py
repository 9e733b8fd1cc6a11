"""Pretraining, the attackers' interval, the server's rate, a changed broadcast, and what a rule needs."""

import json
import math
import shutil

import pytest
import torch

from fedqv import Aggregator, FedQVError, fit
from fedqv.aggregators import NNM
from fedqv.attacks import A3FL
from fedqv.core.errors import ConfigError
from fedqv.core.persistence import persistence
from fedqv.data import DataSettings, FederatedData
from fedqv.experiments.store.filenames import PRETRAINED
from fedqv.experiments.store.run import find_runs
from tests.aggregators.helpers import QUICK_RULES
from tests.federation.test_own_models import Plain, saved
from tests.helpers import tables, tiny

GRID = {"aggregator": ["FedQV", "Median"], "attack": ["Backdoor", "SignFlip"], "seed": [0, 1]}


def test_a_grid_pretrains_once_for_each_seed_and_starts_as_init_from_would(tmp_path):
    runs = tiny(tmp_path, pretrain_rounds=2, grid=GRID)
    assert len(find_runs(tmp_path)) == 8
    assert len(find_runs(tmp_path / PRETRAINED)) == 2
    [clean] = tiny(tmp_path / "apart", rounds=2, aggregator="FedAvg", seed=1)
    [by_hand] = tiny(tmp_path / "apart", init_from=clean.path, attack="Backdoor", seed=1)
    assert tables(runs[1]) == tables(by_hand)
    [again] = fit(runs[1].path / "config.yaml", out=tmp_path / "again")
    assert (again.path.name, tables(again)) == (runs[1].path.name, tables(runs[1]))

    shutil.rmtree(tmp_path / PRETRAINED)
    tiny(tmp_path, pretrain_rounds=2, grid=GRID)
    assert not (tmp_path / PRETRAINED).exists()


def test_the_clean_model_never_sees_the_edge_cases(tmp_path):
    [run] = tiny(tmp_path, pretrain_rounds=1, rounds=1, attack="EdgeCase", per_round=100)
    [clean] = find_runs(tmp_path / PRETRAINED)
    assert clean.votes["size"].sum() == run.votes["size"].sum() < 6000
    assert not clean.votes["malicious"].any()


class Breaks(Plain):
    def forward(self, x):
        assert len(x) <= 2, "too many"
        return super().forward(x)


def test_a_failed_pretraining_fails_its_cells(tmp_path):
    with pytest.raises(FedQVError, match=r"2 of 2 runs failed.* its pretraining, .* too many"):
        tiny(tmp_path, pretrain_rounds=1, model=Breaks, engine="lightning", grid={"attack": GRID["attack"]})


def test_attackers_act_at_their_interval_and_scaling_in_the_last_of_those_rounds(tmp_path):
    window = {"rounds": 8, "attack_rounds": [2, 7], "attack_every": 2, "attackers_per_round": 1}
    [run] = tiny(tmp_path, attack="Scaling", aggregator="FedAvg", **window)
    assert run.metrics["attackers"].tolist() == [0, 1, 0, 1, 0, 1, 0, 0]
    assert run.metrics["loss"].diff().idxmax() == 5


class AllOnes(Aggregator):
    def aggregate(self, reports):
        return torch.ones_like(reports.global_model)


class Shifts(AllOnes):
    def before_round(self, server):
        self.sent = next(server.model().parameters()).flatten()[0].item() + 10 * server.round
        return torch.full((sum(shape.numel() for shape in server.layers.values()),), 10.0 * server.round)

    def aggregate(self, reports):
        assert reports.global_model[0] == pytest.approx(self.sent)
        return super().aggregate(reports)


def test_the_servers_rate_scales_the_aggregate_and_not_the_change_before_the_round(tmp_path):
    cases = {"plain": {}, "slow": {"server_lr": 0.25}, "shifted": {"server_lr": 0.25, "aggregator": NNM(0, Shifts())}}
    runs = tiny(tmp_path, aggregator=AllOnes, rounds=2, grid={"case": cases}, **{"local.lr": 1e-9})
    plain, slow, shifted = (next(iter(saved(run).values())).flatten()[0].item() for run in runs)
    assert (plain - slow, shifted - slow) == pytest.approx((1.5, 30))


NEW_RULES = "RLR WeakDP MultiMetrics AlignIns SignGuard LASA DeepSight FLDetector BackdoorIndicator FLARE Zeno CAF"


@pytest.mark.parametrize("name", [*NEW_RULES.split(), "FedAvgM", "FedAdam", "FedYogi", "WorkerMomentum"])
def test_a_rule_resumes_bit_for_bit(tmp_path, capfd, name):
    data = {"parties": 6, "server_samples": 5400}
    settings = {"aggregator": QUICK_RULES[name](), "model": Plain, "engine": "lightning", "data": data, "per_round": 6}
    tiny(tmp_path / "resumed", rounds=2, **settings)
    [resumed], [straight] = (tiny(tmp_path / out, rounds=4, **settings) for out in ("resumed", "straight"))
    assert "continues from" in capfd.readouterr().err
    assert tables(resumed) == tables(straight)


def test_a_learnt_trigger_is_also_tried_on_the_model_from_before_the_attack(cli):
    settings = {"attack": A3FL(passes=3, share=1), "attack_rounds": [3, 4], "attackers_per_round": 3}
    before, _ = (tiny("runs", rounds=rounds, aggregator="FedAvg", **settings)[0] for rounds in (2, 4))
    [run] = tiny("runs", rounds=5, aggregator="FedAvg", **settings)
    attack, data = A3FL(), FederatedData(DataSettings(), 0)
    attack.load_state_dict(torch.load(run.path / "last.ckpt")["federation"]["attack"])
    x = data.normalise(attack.stamp(data.test.x))[data.test.y != 5]
    for column, source in ("asr", run), ("asr_unpoisoned", before):
        true = 100 * (source.model()(x).argmax(dim=1) == 5).double().mean().item()
        assert run.metrics[column].iloc[-1] == pytest.approx(true, abs=0.2)
        assert json.loads(cli("test", run.path)[1])[column] == run.metrics[column].iloc[-1]
    assert run.metrics["asr"].iloc[-1] > run.metrics["asr_unpoisoned"].iloc[-1] + 5


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"aggregator": "FLDetector"}, "needs every party in every round; set per_round to data.parties, which is 100"),
        ({"aggregator": "NNM", "aggregator.rule": "Zeno"}, "needs data on the server"),
        ({"server_lr": 0}, "server_lr must be a positive number"),
        ({"attack_every": 0}, "attack_every must be at least 1"),
        ({"pretrain_rounds": -1}, "pretrain_rounds must be at least 0"),
        ({"local.proximal": -1}, "local.proximal must be"),
    ],
)
def test_what_cannot_run_is_refused_before_training(tmp_path, settings, words):
    with pytest.raises(ConfigError, match=words):
        tiny(tmp_path, **settings)
    assert not list(tmp_path.iterdir())


def test_poisoned_statistics_warn_of_a_model_without_any(tmp_path):
    with pytest.warns(UserWarning, match="PoisonedStatistics has no effect, as mlp has no buffers"):
        tiny(tmp_path, attack="PoisonedStatistics", rounds=1)


def test_the_list_groups_by_family_and_says_what_a_method_needs(cli):
    blocks = {block.partition("\n")[0]: block for block in cli("list")[1].split("\n\n")}
    lines = {line.split()[0]: line for line in blocks["Aggregators (--aggregator): By running the models"].split("\n")}
    assert lines["Zeno"].endswith("[needs server data, a count of attackers]")
    assert "[needs" not in lines["DeepSight"]


@pytest.mark.parametrize(
    ("asr", "window", "expected"),
    [
        ([99, 10, 40, 80], (2, 3), (40, 80, 0, False)),
        ([0, 60, 49, 70], (1, 2), (60, 70, 0, False)),
        ([0, 60, 50, 70], (1, 2), (60, 70, 2, True)),
        ([0, 60], (1, 9), (60, 60, 0, True)),
        ([0, 60], (3, 9), (math.nan, math.nan, math.nan, False)),
    ],
)
def test_persistence_by_hand(asr, window, expected):
    assert persistence(asr, *window) == pytest.approx(expected, nan_ok=True)
