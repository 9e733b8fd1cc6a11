"""A run's name follows the values that its plug-in reads, and nothing else in their module."""

import importlib
import json
import sys
from pathlib import Path

import cloudpickle
import pytest

from fedqv._internal.plugins import libraries
from fedqv._internal.plugins.fingerprint import code_digest
from fedqv._internal.plugins.sources import user_modules
from fedqv.experiments.launch import plan_runs
from tests.helpers import TINY, tables, tiny

SOURCE = """
import argparse, collections, dataclasses, functools, logging, random, sys, threading
import numpy as np, pandas as pd, torch
from numpy import sqrt
from fedqv import Aggregator
import knobs
from knobs import TABLE

@dataclasses.dataclass
class Config:
    factor: float = 1.0

class Helper:
    table = {{"factor": 1.0}}

    def __init__(self):
        self.lock, self.factor = threading.Lock(), 1.0

    def get(self):
        return self.factor * self.table["factor"]

{setup}

class Rule(Aggregator):
    def aggregate(self, reports):
        {body}
        return {factor} * reports.updates.mean(dim=0)
"""
KNOBS = 'SCALE = 1.0\nTABLE = {"factor": 1.0}\ndef scale():\n    return SCALE\n'


@pytest.fixture
def load(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)

    def load(setup="", factor="1", body="pass"):
        (folder / "knobs.py").write_bytes(KNOBS.encode())
        (folder / "rules.py").write_bytes(SOURCE.format(setup=setup, factor=factor, body=body).encode())
        for name in ("rules", "knobs"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("rules")

    return load


@pytest.mark.parametrize(
    ("setup", "factor", "edit"),
    [
        ("args = argparse.Namespace(factor=1.0)", "args.factor", "args.factor = 2"),
        ("args = argparse.Namespace(factor=1.0)", "vars(args)['factor']", "args.factor = 2"),
        ("config = Config()", "config.factor", "config = Config(2)"),
        ("array = np.ones(3)", "array[1]", "array[1] = 2"),
        ("array = np.array([{'a': 1}])", "array[0]['a']", "array[0]['a'] = 2"),
        ("frame = pd.DataFrame({'a': [1], 'b': ['x']})", "frame.a[0]", "frame.loc[0, 'a'] = 2"),
        ("banned = set()", "len(banned)", "banned.add('x')"),
        ("", "TABLE.get('factor')", "TABLE['factor'] = 2"),
        ("", "knobs.SCALE", "knobs.SCALE = 2"),
        ("", "knobs.scale()", "knobs.SCALE = 2"),
        ("helper = Helper()", "helper.get()", "helper.factor = 2"),
        ("helper = Helper()", "helper.get()", "Helper.table['factor'] = 2"),
        ("draws = random.Random(0)", "draws.random()", "draws.seed(1)"),
        ("act = torch.relu", "act(torch.ones(1))", "act = torch.tanh"),
        ("act = functools.partial(max, 1)", "act(0)", "act = functools.partial(max, 2)"),
        (
            "net = torch.nn.Linear(1, 1).apply(lambda m: [p.data.zero_() for p in m.parameters()])",
            "net(1)",
            "net.bias.data += 1",
        ),
        ("steps = {'a': lambda: TABLE['factor']}", "steps['a']()", "TABLE['factor'] = 2"),
        ("def make(t):\n    return lambda: t[0]\nrow = [1]\nget = make(row)", "get()", "row[0] = 2"),
    ],
)
def test_a_value_that_is_read_is_in_the_name(load, setup, factor, edit):
    before = code_digest(load(setup, factor).Rule)
    rules = load(setup, factor)
    assert code_digest(rules.Rule) == before
    exec(edit, vars(rules))
    assert code_digest(rules.Rule) != before


@pytest.mark.parametrize(
    ("setup", "body", "edit"),
    [
        ("args = argparse.Namespace(factor=float('1e0'[:]), seed=len(''))", "args.factor", "args.seed = 1"),
        ("table = {'factor': len('a'), 'out': 'a'}", "table['factor']", "table['out'] = 'b'"),
        ("log = []", "log.append(1)", "log.append(2)"),
        ("log = {}", "log.setdefault(reports.round, []).append(1)", "log[7] = 2"),
        ("log = collections.Counter()", "log[reports.round] += 1", "log[7] = 2"),
        ("lock, out = threading.Lock(), sys.stderr", "with lock: print(file=out)", "lock.acquire(); out = sys.stdout"),
        ("log = logging.getLogger('a')", "log.debug(1)", "log = logging.getLogger('b')"),
        ("draw = random.random", "draw()", "draw()"),
    ],
)
def test_what_is_not_read_is_not_in_the_name(load, setup, body, edit):
    rules = load(setup, body=body)
    before = code_digest(rules.Rule)
    exec(edit, vars(rules))
    assert code_digest(rules.Rule) == before


def test_values_that_the_files_spell_out_leave_the_released_digest_as_it_was(load):
    setup = "args, log = None, []\nconfig = Config(2)\narray = np.array([1, 2])\ncache = {}"
    factor = "config.factor * array[0] * TABLE['factor'] * knobs.scale() * sqrt(len(cache)) * Helper.table['factor']"
    assert code_digest(load(setup, factor, "log.append(1)").Rule) == "71080ad8448011c0"


STATEFUL = """
draws, cache, log, calls = np.random.default_rng(0), {}, [], 0
def noise(round):
    global calls
    calls += 1
    log.append(round)
    return cache.setdefault(round, draws.random()) / calls / len(log)
"""


def test_runs_that_change_module_level_values_keep_their_names_and_their_numbers(load):
    rules = load(STATEFUL, "noise(reports.round)")
    log = rules.log
    first, second = (tiny("runs", aggregator=rules.Rule, seed=seed)[0] for seed in (0, 1))
    assert tiny("runs", aggregator=rules.Rule)[0].path == first.path
    assert rules.log is log and log == [1, 2, 3, 1, 2, 3]
    [alone] = tiny("alone", aggregator=load(STATEFUL, "noise(reports.round)").Rule, seed=1)
    assert (alone.path.name, tables(alone)) == (second.path.name, tables(second))
    rules = sys.modules["rules"]
    rules.cache[1] = 0.0
    [edited] = tiny("runs", aggregator=rules.Rule, seed=1)
    assert edited.path != second.path


def test_a_worker_that_imports_the_modules_afresh_gets_the_programs_values(load):
    factor = "args.factor * knobs.scale() * TABLE['factor'] * Helper.table['factor']"
    rules = load("args = Config()", factor)
    rules.args.factor, rules.knobs.SCALE, rules.TABLE["factor"], rules.Helper.table = 2, 3, 5, {"factor": 7}
    sent = cloudpickle.dumps(plan_runs([TINY], {"aggregator": rules.Rule}))
    del sys.modules["rules"], sys.modules["knobs"]
    cloudpickle.loads(sent)
    assert sys.modules["rules"] is not rules
    assert eval(factor, vars(sys.modules["rules"])) == 210


def test_a_constructor_that_draws_from_a_module_level_generator_keeps_its_name(load):
    rules = load("draws = random.Random(0)\nclass Drawn(Aggregator):\n    def __init__(self): self.x = draws.random()")
    rules.Drawn.aggregate = rules.Rule.aggregate
    [first], [again] = (plan_runs([TINY], {"aggregator": rules.Drawn}) for _ in range(2))
    assert first.name == again.name


@pytest.fixture
def library(folder, monkeypatch):
    """Makes the package `big` in a folder on the path, and a plug-in that imports it."""
    cached = [each for each in vars(libraries).values() if hasattr(each, "cache_clear")]
    monkeypatch.setattr(libraries, "LARGE_PACKAGE", 2)

    def make(files, metadata, content=""):
        for name in [
            "libs/big/__init__.py",
            *(f"libs/big/part{n}.py" for n in range(files)),
            "libs/big-1.dist-info/METADATA",
        ]:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text("Name: big\n" if name.endswith("METADATA") else content)
        Path("libs/big-1.dist-info", metadata[0]).write_text(metadata[1])
        Path("uses.py").write_text("import big\nclass Rule: ...\n")
        monkeypatch.setattr(sys, "path", [str(folder), str(folder / "libs"), *sys.path])
        importlib.invalidate_caches()
        for function in cached:
            function.cache_clear()
        return importlib.import_module("uses")

    return make


def test_a_target_install_is_a_library(library):
    assert list(user_modules(library(0, ("RECORD", "big/__init__.py,,\n")))) == ["uses"]


@pytest.mark.parametrize(
    ("files", "content", "followed"), [(2, "", ["uses"]), (1, "", ["uses", "big"]), (2, "# fedqv", ["uses", "big"])]
)
def test_an_editable_install_is_followed_if_it_may_be_the_users_and_its_edits_always_count(
    library, folder, files, content, followed
):
    origin = "direct_url.json", json.dumps({"url": (folder / "libs").as_uri(), "dir_info": {"editable": True}})
    uses = library(files, origin, content)
    before = code_digest(uses.Rule)
    assert list(user_modules(uses)) == followed
    assert code_digest(library(files, origin, content + "\nEDITED = 1").Rule) != before
