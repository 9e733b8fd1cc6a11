"""Odd models, at default settings, against federated averaging written out in plain PyTorch."""

import copy
import random
from functools import partial
from types import MethodType, SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from lightning import Callback
from torch import nn

from fedqv import Aggregator, fit
from fedqv.aggregators import BackdoorIndicator, GuardedFedQV
from fedqv.attacks import TrainingAttack
from fedqv.config.parse import parse_config
from fedqv.core.errors import FedQVError
from fedqv.core.randomness import seeded_globals, seeded_torch, stream_key
from fedqv.data import load_dataset
from fedqv.experiments.plan.model_checks import ModelSurvey
from fedqv.experiments.store.load import evaluate_saved
from fedqv.federation.initial_model import data_for
from fedqv.federation.sampling import sample_parties
from fedqv.local.engine import Job
from fedqv.models.copying import duplicate
from fedqv.models.handling import run_with_features
from tests.helpers import tables

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
ROUNDS, TEST_SAMPLES = 3, 251  # The last batch of an evaluation has one sample.


@pytest.fixture
def config(tmp_path):
    """Columns 0 and 1 hold category codes from 1 to 5."""
    rng, y = np.random.default_rng(0), np.arange(60 + TEST_SAMPLES) % 3
    x = rng.normal(size=(len(y), 6)) + y[:, None] * [0, 0, 1, -1, 0, 0]
    x[:, 0], x[:, 1], x[:, 5] = 1 + y, rng.integers(1, 6, len(y)), rng.integers(0, 9, len(y))
    np.savez(tmp_path / "table.npz", x_train=x[:60], y_train=y[:60], x_test=x[60:], y_test=y[60:])
    return {
        "data": {"name": str(tmp_path / "table.npz"), "parties": 2, "partition": "iid"},
        "local": {"epochs": 1, "lr": 0.1},
        "wandb": {"mode": "disabled"},
        **{"per_round": 2, "rounds": ROUNDS, "aggregator": "FedAvg", "accelerator": "cpu", "workers": 1},
        "out": str(tmp_path / "runs"),
    }


def plain_loop(make, config, codes=(), before_round=lambda model, round: None):
    """The weights, and each round's test loss. One object serves all parties, and is never copied."""
    settings = parse_config(config)
    data = data_for(nn.Linear(6, 3), settings, load_dataset(settings.data))
    mean, std = (moment.clone() for moment in data.moments)
    mean[list(codes)], std[list(codes)] = 0, 1
    with seeded_globals(stream_key(0, "model")):
        model = make()
    modes, losses = [(module, module.training) for module in model.modules()], []
    for round in range(1, ROUNDS + 1):
        before_round(model, round)
        start, states = copy.deepcopy(model.state_dict()), []
        for party in sample_parties(settings, round, ()):
            model.load_state_dict(start)
            job = Job(data.party(party), stream_key(0, "party training", round, party))
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
            with seeded_torch(job.key):
                for rows in torch.from_numpy(job.epoch_orders(settings.local))[0].split(10):
                    optimizer.zero_grad()
                    F.cross_entropy(model((job.samples.x[rows] - mean) / std), job.samples.y[rows]).backward()
                    optimizer.step()
            states.append(copy.deepcopy(model.state_dict()))
        model.load_state_dict(averaged := {name: (states[0][name] + states[1][name]) / 2 for name in start})
        with torch.no_grad():
            losses.append(F.cross_entropy(model.eval()((data.test.x - mean) / std), data.test.y).item())
        for module, training in modes:
            module.train(training)
        model.load_state_dict(averaged)
    return model, losses


def assert_as_in_the_plain_loop(run, model, losses):
    assert run.metrics["loss"].tolist() == pytest.approx(losses, abs=1e-4)
    torch.testing.assert_close(run.model(trust=True).state_dict(), model.eval().state_dict(), atol=1e-5, rtol=0)


class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(6, 6), nn.Linear(6, 3)

    def forward(self, x):
        return self.head(self.body(x).tanh())


class Adapter(nn.Linear):
    def __init__(self):
        super().__init__(6, 3)
        self.weight.requires_grad_(False)
        self.down, self.up, self.merged = nn.Parameter(torch.randn(2, 6)), nn.Parameter(torch.zeros(3, 2)), False

    def train(self, mode=True):
        if self.merged == mode:
            self.weight.data += (-1 if mode else 1) * self.up.data @ self.down.data
            self.merged = not mode
        return super().train(mode)

    def forward(self, x):
        return super().forward(x) + (0 if self.merged else x @ self.down.T @ self.up.T)


class OwnGenerators(Base):
    def __init__(self):
        super().__init__()
        self.dice = SimpleNamespace(numpy=np.random.default_rng(1), old=np.random.RandomState(2))
        self.coin, self.noise = random.Random(5), torch.Generator().manual_seed(3)

    def forward(self, x):
        if self.training:
            x = x * self.dice.numpy.random() + self.dice.old.rand() * torch.rand(x.shape, generator=self.noise)
        return super().forward(x.flip(1) if self.training and self.coin.random() < 0.5 else x)


class Counting(Base):
    def __init__(self):
        super().__init__()
        self.steps, self.level = 0, torch.zeros(6)

    def forward(self, x):
        if self.training:
            self.steps, self.level = self.steps + 1, 0.5 * self.level + x.mean(0)
        return super().forward(x - self.level) * min(1, self.steps / 15)


class Hooked(Base):
    def __init__(self):
        super().__init__()
        self.body.weight.register_hook(lambda gradient: gradient * (self.body.weight > 0))
        self.head.bias.register_post_accumulate_grad_hook(lambda bias: bias.grad.sign_() is None or None)


class Enclosed(Base):
    def __init__(self):
        super().__init__()
        layers = [self.head]
        self.steps = {"first": lambda x: self.body(x).tanh(), "last": lambda x, own=layers: own[0](x)}

    def forward(self, x):
        return self.steps["last"](self.steps["first"](x))


class LateAverage(Base):
    """Its teacher starts to move in round 2, and through `.data`, which no version counter sees."""

    def __init__(self):
        super().__init__()
        self.teacher, self.steps = copy.deepcopy(self.head).requires_grad_(False), 0

    def forward(self, x):
        if not self.training:
            return self.teacher(self.body(x).tanh())
        self.steps += 1
        if self.steps > 7:
            self.teacher.weight.data.lerp_(self.head.weight.data, 0.3)
        return super().forward(x)


def root_in_eval_mode():
    model = nn.Sequential(nn.BatchNorm1d(6), nn.Dropout(), nn.Sequential(nn.Dropout(0.2), nn.Linear(6, 3))).eval()
    model[2].train()
    return model


class InPlace(Base):
    def forward(self, x):
        x -= 0.5
        return super().forward(x.mul_(self.body.bias) if x.sum().isfinite() else x)


class Skipping(Base):
    def forward(self, x):
        return self.head(self.body(x) if not self.training or torch.rand(()) < 0.5 else x)


class Squeezing(Base):
    def forward(self, x):
        return super().forward(x)[..., None].squeeze().log_softmax(dim=1)


class SqueezingAndBranching(Squeezing):
    def forward(self, x):
        return super().forward(x if x.isfinite().all() else -x)


class Categories(Base):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(10, 3, sparse=True)

    def forward(self, x):
        first, second = (x[:, 0] - 1).long(), x.T[1].round().to(torch.int32) + 4
        bins = (x[:, 5] * 3).clamp(0, 9).long()  # Not a code, although the column is whole.
        return super().forward(x) + self.table(first) + self.table(second) + self.table(bins)


def scripted():
    return torch.jit.script(root_in_eval_mode())


ODD = [Adapter, OwnGenerators, Counting, Hooked, Enclosed, LateAverage, root_in_eval_mode, InPlace, Skipping]


@pytest.mark.parametrize("make", [*ODD, Squeezing, SqueezingAndBranching, Categories, scripted])
def test_it_trains_and_scores_as_in_a_plain_loop(config, make):
    [run] = fit(config, model=make)
    assert_as_in_the_plain_loop(run, *plain_loop(make, config, codes=[0, 1] if make is Categories else []))
    assert (run.manifest["engine"] == "traced") == (make in (Squeezing, root_in_eval_mode))


@pytest.mark.parametrize("rule", [GuardedFedQV(), BackdoorIndicator(samples=50, epochs=1)], ids=["triggers", "noise"])
def test_the_server_probes_with_codes_that_the_model_can_look_up(config, rule):
    [run] = fit(config, model=Categories, aggregator=rule, rounds=2, **{"data.server_samples": 30})
    assert np.isfinite(run.metrics["loss"]).all()


class Tempered(Base):
    def __init__(self):
        super().__init__()
        self.temperature = 1.0

    def forward(self, x):
        return super().forward(x) / self.temperature


def anneal(model, round):
    model.temperature = [1.0, 0.5, 1.0][round - 1]


class Anneals(Callback):
    def on_train_epoch_start(self, trainer, pl_module):
        anneal(pl_module.model, trainer.current_epoch + 1)


def test_a_replayed_model_follows_an_attribute_that_a_callback_sets(config):
    [run] = fit(config, model=Tempered, trainer={"callbacks": [Anneals]})
    assert run.manifest["engine"] == "traced"
    assert_as_in_the_plain_loop(run, *plain_loop(Tempered, config, before_round=anneal))


class LeavesInEvaluation(Callback):
    def on_train_epoch_end(self, trainer, pl_module):
        pl_module.model.eval()


def test_a_callback_may_leave_the_global_model_in_evaluation_mode(config):
    [run] = fit(config, model=Adapter, trainer={"callbacks": [LeavesInEvaluation]})
    assert_as_in_the_plain_loop(run, *plain_loop(Adapter, config))


class Breaks(Callback):
    def on_train_epoch_start(self, trainer, pl_module):
        if trainer.current_epoch == 2 and pl_module.settings.out.endswith("broken") and not trainer.ckpt_path:
            raise KeyboardInterrupt


class Unsaved(Base):
    def __init__(self):
        super().__init__()
        self.register_buffer("level", torch.zeros(6), persistent=False)

    def forward(self, x):
        return super().forward(x - (self.level.lerp_(x[0], 0.1) if self.training else self.level))


@pytest.mark.parametrize("make", [Adapter, OwnGenerators, Counting, LateAverage, Unsaved])
def test_it_resumes_to_the_same_bytes(config, make):
    config |= {"model": make, "rounds": 4, "trainer": {"callbacks": [Breaks]}}
    [straight] = fit(config)
    with pytest.raises(KeyboardInterrupt):
        fit(config, out=config["out"] + "broken")
    [resumed] = fit(config, out=config["out"] + "broken")
    assert tables(resumed) == tables(straight)
    torch.testing.assert_close(*(run.model(trust=True).state_dict() for run in (resumed, straight)), atol=0, rtol=0)


class Mimic(TrainingAttack):
    """Trains as an honest party does, but in its own loop, on a deep copy that it has switched to and fro."""

    def train(self, model, samples, party, scene):
        twin = copy.deepcopy(model).eval().train()
        super().train(twin, samples, party, scene)
        model.load_state_dict(twin.state_dict())


@pytest.mark.parametrize("make", [Adapter, Hooked, Enclosed, root_in_eval_mode, Categories])
def test_an_attackers_own_loop_trains_it_alike(config, make):
    [run] = fit(config, model=make, attack=Mimic, malicious=0.5)
    assert_as_in_the_plain_loop(run, *plain_loop(make, config, codes=[0, 1] if make is Categories else []))


class Compares(Aggregator):
    def aggregate(self, reports):
        x, model = torch.ones(2, 6), reports.server.model(reports.updates[0])
        self.gap = (model(x) - model.train()(x)).abs().max().item()
        return reports.updates[0]

    def metrics(self):
        return {"gap": self.gap}


def test_a_rule_gets_the_adapter_merged_with_the_update_that_it_asks_about(config):
    assert fit(config, model=Adapter, aggregator=Compares)[0].metrics["gap"].max() < 1e-5


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("wrap", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm, lambda _: Adapter()])
def test_the_last_layer_is_found_however_it_holds_its_weights(config, wrap):
    model, x = nn.Sequential(nn.Linear(6, 6), wrap(nn.Linear(6, 3))), torch.randn(4, 6)
    _, features, last = run_with_features(model, x)
    assert last is model[1] and features.equal(model[0](x))
    rule = {"class_path": "DeepSight", "init_args": {"samples": 4}}
    assert fit(config, model=model, aggregator=rule, rounds=1)[0].status == "finished"


def test_a_rule_that_keeps_statistics_copes_with_weights_that_start_to_move(config):
    rule = {"class_path": "BackdoorIndicator", "init_args": {"samples": 4, "epochs": 1}}
    assert fit(config, model=LateAverage, aggregator=rule)[0].status == "finished"


def test_a_rule_that_needs_the_last_layer_says_that_torchscript_hides_it():
    with pytest.raises(FedQVError, match="TorchScript"):
        run_with_features(scripted(), torch.zeros(2, 6))


SCRIPTS_LAYER, SCALE = nn.Linear(2, 2), 1


def test_a_copy_uses_its_own_layer_where_a_function_names_it_as_a_global(monkeypatch):
    model, calls = nn.Sequential(SCRIPTS_LAYER), []
    model.own = lambda: calls.append(SCALE) or SCRIPTS_LAYER
    twin = duplicate(model)
    monkeypatch.setitem(globals(), "SCALE", 2)
    assert twin.own() is twin[0] and model.own() is SCRIPTS_LAYER and calls == [2, 2]


def test_a_copy_rebinds_functions_wherever_the_model_keeps_them():
    model = nn.Linear(2, 2)
    model.weight.rate = 0.5

    def own():
        return model.weight

    model.kept = SimpleNamespace(pair=(1, own), later=partial(own), bound=MethodType(lambda _: own(), model))
    model.detached = model.weight.detach
    twin = duplicate(duplicate(model))
    assert twin.kept.pair[1]() is twin.kept.later() is twin.kept.bound() is twin.weight is not model.weight
    assert twin.detached().data_ptr() == twin.weight.data_ptr() and twin.weight.rate == 0.5
    assert model.kept.pair[1]() is model.kept.later() is model.weight


def test_a_deep_model_with_a_hook_on_every_weight_is_copied():
    model = nn.Sequential(*(nn.Linear(1, 1) for _ in range(300)))
    for weights in model.parameters():
        weights.register_hook(lambda gradient: torch.full_like(gradient, len(model)))
    twin = duplicate(model).append(nn.Identity())
    twin(torch.ones(1)).backward()
    assert {weights.grad.item() for weights in twin.parameters()} == {301}


def test_a_run_that_an_earlier_release_replayed_can_still_be_evaluated(config):
    [run] = fit(config, model=Counting)
    (stored := run.path / "config.yaml").write_text(stored.read_text().replace("engine: lightning", "engine: traced"))
    assert evaluate_saved(run.path, trust=True)["loss"] == pytest.approx(run.metrics["loss"].iloc[-1])


def class_around_a_layer():
    layer = nn.Linear(6, 3)

    class Around(nn.Sequential):
        def forward(self, x):
            return layer(x)

    return Around(layer)


def test_a_layer_that_no_copy_can_take_along_is_named(config):
    with pytest.raises(FedQVError, match=r"still uses the original's 0\.(weight|bias), through a closure"):
        fit(config, model=class_around_a_layer)


def test_only_models_that_earlier_releases_may_have_got_wrong_are_named_anew(config):
    def is_renamed(model):
        settings = parse_config(config | {"model": model})
        return ModelSurvey().facts(settings, load_dataset(settings.data)).handling > 0

    assert all(map(is_renamed, [Adapter, Hooked, Enclosed, LateAverage, root_in_eval_mode, InPlace, Categories]))
    assert not any(map(is_renamed, ["mlp", Base, Tempered, Skipping]))
