"""Which code is known to read nothing but its input and the model."""

import functools
import math
import random
import time
from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from fedqv.local.engines.choice import choose_engine
from fedqv.local.engines.replay import obstacle_to_replay
from fedqv.local.settings import LocalSettings
from fedqv.models import CNN
from tests.local.architectures import Lambda

GATE = 1.0


def obstacle(model):
    return obstacle_to_replay(model, (4,), LocalSettings())


def net(function, **parts):
    return Lambda(function, head=nn.Linear(4, 3), **parts)


@dataclass
class Config:
    scale: float = 2.0
    history: list = field(default_factory=list)


def swish(x, slope=1.0):
    return x * torch.sigmoid(slope * x)


class Ordinary(nn.Module):
    unread = random.Random(0)

    def __init__(self):
        super().__init__()
        self.blocks, self.head = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)]), nn.Linear(12, 3)
        self.config, self.widths, self.act = Config(), [4, 4], functools.partial(F.leaky_relu, negative_slope=0.2)

    @property
    def width(self):
        return sum(self.widths) + 4

    @staticmethod
    def scaled(x):
        return x * math.pi / math.sqrt(x.size(-1))

    def forward(self, x):
        if not isinstance(x, torch.Tensor):
            raise TypeError(f"{x} is no tensor")
        outputs = [x.to(torch.float32)]
        for number, block in enumerate(self.blocks):
            outputs.append(self.act(block(outputs[number])) if number else swish(block(x)))
        x = torch.cat([self.scaled(each) for each in outputs], dim=1).view(-1, self.width)
        return self.head(torch.nn.functional.dropout(nn.ReLU()(x) * self.config.scale, 0.1, self.training))

    def report(self):
        print(time.time())


class Wider(Ordinary):
    def forward(self, x):
        return super().forward(x + torch.randn_like(x))


@pytest.mark.parametrize("model", [Ordinary, Wider])
def test_ordinary_code_is_replayed(model):
    assert obstacle(model()) is None


class Scheduled(nn.Linear):
    gate = 1.0

    def forward(self, x):
        return super().forward(x) * self.gate


class GatedWeight(nn.Conv1d):
    def _conv_forward(self, x, weight, bias):
        return super()._conv_forward(x, weight * GATE, bias)


class Rate(nn.Dropout):
    p = property(lambda self: GATE / 2, lambda self, value: None)


class Switching(nn.Linear):
    def train(self, mode=True):
        return super().train(mode)


def gated(x):
    return x * GATE


def enclosing():
    gate = 1.0
    return net(lambda m, x: m.head(x * gate))


def importing(m, x):
    import os

    return m.head(x * len(os.environ))


def with_gradient_hook():
    model = nn.Linear(4, 3)
    model.bias.register_hook(torch.sign)
    return model


def with_own_forward():
    model = nn.Linear(4, 3)
    model.forward = lambda x: F.linear(gated(x), model.weight)
    return model


def convolved(layer):
    return nn.Sequential(nn.Unflatten(1, (1, 4)), layer, nn.Flatten())


NOT_KNOWN = {
    "a global": (lambda: net(lambda m, x: m.head(x * GATE)), "GATE from outside"),
    "a global in a function": (lambda: net(lambda m, x: m.head(gated(x))), "gated reads GATE"),
    "a global in a comprehension": (lambda: net(lambda m, x: m.head(sum(x * GATE for _ in "ab"))), "GATE"),
    "a global in a stock layer's function": (lambda: nn.TransformerEncoderLayer(4, 1, 4, activation=gated), "GATE"),
    "a global in a method that torch calls": (lambda: convolved(GatedWeight(1, 1, 2)), "_conv_forward reads GATE"),
    "a global in a property that torch reads": (lambda: nn.Sequential(Rate(), nn.Linear(4, 3)), "Rate.p reads GATE"),
    "a global in an instance's forward": (with_own_forward, "GATE"),
    "a branch that no trial takes": (lambda: net(lambda m, x: m.head(gated(x) if len(x) > 99 else x)), "GATE"),
    "a class attribute": (lambda: Scheduled(4, 3), "class attribute Scheduled.gate"),
    "an outer variable": (enclosing, "gate from outside"),
    "a mutable default": (lambda: net(lambda m, x, seen=[]: seen.append(1) or m.head(x)), "a list"),
    "a list in a record": (lambda: net(lambda m, x: m.c.history.append(1) or m.head(x), c=Config()), "Config.history"),
    "Python's generator": (lambda: net(lambda m, x: m.head(x * m.own.random()), own=random.Random(0)), "a Random"),
    "NumPy's": (lambda: net(lambda m, x: m.head(x * m.own.random()), own=np.random.default_rng(0)), "a Generator"),
    "torch's": (lambda: net(lambda m, x: m.head(x.normal_(generator=m.own)), own=torch.Generator()), "a Generator"),
    "a bound method": (lambda: net(lambda m, x: m.head(x * m.own()), own=random.Random(0).random), "Lambda.own"),
    "the clock": (lambda: net(lambda m, x: m.head(x * (time.time() > 0))), "time.time"),
    "torch's own state": (lambda: net(lambda m, x: m.head(x * (torch.initial_seed() > 0))), "torch.initial_seed"),
    "an import": (lambda: net(importing), "imports os"),
    "a way round the names": (lambda: net(lambda m, x: m.head(x * len(m.__dict__))), "__dict__"),
    "train": (lambda: Switching(4, 3), "its own train()"),
    "a gradient hook": (with_gradient_hook, "hooks"),
}


@pytest.mark.parametrize(("make", "reason"), NOT_KNOWN.values(), ids=NOT_KNOWN)
def test_other_code_is_not_replayed_and_the_reason_names_it(make, reason):
    assert reason in obstacle(make())


def engine_of_the_cnn():
    return choose_engine("auto", "cpu", True, (1, 28, 28), LocalSettings(), False, CNN).engine


def test_the_cnn_is_not_fused_under_a_hook_on_all_modules():
    assert engine_of_the_cnn() == "fused"
    with nn.modules.module.register_module_forward_hook(lambda module, inputs, output: 2 * output):
        assert engine_of_the_cnn() == "lightning"


def test_the_cnn_is_not_fused_once_a_layers_forward_is_replaced(monkeypatch):
    monkeypatch.setattr(nn.Linear, "forward", lambda self, x: F.linear(x, self.weight.tanh(), self.bias))
    assert engine_of_the_cnn() == "traced"
