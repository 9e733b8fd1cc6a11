"""A plug-in's runs keep their names under a new Python and a new fedqv."""

import importlib
import sys

import pytest
import torch

from fedqv._internal import arguments
from fedqv._internal.plugins import fingerprint
from fedqv.experiments.launch import plan_runs

SOURCE = '''
from dataclasses import dataclass

import torch

from fedqv import Aggregator

SCALE = 0.5


@dataclass
class Options:
    """How far to go."""

    factor: float = 2.0


class Scaled(Aggregator):
    def __init__(self, power: int = 1):
        self.power = power

    @torch.no_grad()
    def aggregate(self, reports):
        return sum(SCALE * Options().factor * row**self.power for row in reports.updates)
'''


@pytest.fixture
def plugin(folder, monkeypatch):
    (folder / "named.py").write_bytes(SOURCE.encode())
    monkeypatch.syspath_prepend(folder)
    return importlib.import_module("named")


def with_state(plugin):
    rule = plugin.Scaled(2)
    rule.power = 3
    return rule


def names(plugin):
    return [plan.name for rule in ("named.Scaled", with_state(plugin)) for plan in plan_runs([], {"aggregator": rule})]


def test_the_digest_holds_no_bytecode_and_nothing_of_fedqvs(plugin):
    def leaves(thing):
        return list(fingerprint.FINGERPRINT._describe(thing, {}))

    described = leaves(plugin.Scaled)
    assert any("row**self.power" in text for text in described) and "0.5" in described
    assert not any(text.startswith(("b'", 'b"')) or "_arguments" in text for text in described)
    assert plugin.Scaled.__init__.__code__.co_filename == arguments.__file__


def test_code_that_was_edited_after_its_import_does_not_pass_for_the_edit(plugin, folder):
    stale = plugin.Scaled
    (folder / "named.py").write_text(SOURCE.replace("sum(", "max(  "))
    fresh = importlib.reload(plugin).Scaled
    assert fingerprint.code_digest(stale) != fingerprint.code_digest(fresh)


def test_a_frozen_parameter_and_a_gradient_hook_are_part_of_a_models_state():
    models = [torch.nn.ParameterList([torch.ones(2)]) for _ in range(4)]
    models[2].requires_grad_(False)
    models[3][0].register_hook(lambda gradient: 2 * gradient)
    plain, same, frozen, hooked = map(fingerprint.state_digest, models)
    assert plain == same and len({plain, frozen, hooked}) == 3


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the first release's names hold Python 3.11's bytecode")
def test_runs_that_the_first_release_named_are_still_found(plugin, folder):
    stored = ["sample-scaled-noattack-seed0-3a1b0ad1df", "sample-scaled-noattack-seed0-c9be546be3"]
    assert not set(names(plugin)) & set(stored)
    for name in stored:
        (folder / "runs" / name).mkdir(parents=True)
        (folder / "runs" / name / "config.yaml").touch()
    assert names(plugin) == stored
