"""Programs and configs that were written against a release keep working."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import fedqv
from fedqv._internal.aliases import MOVED
from fedqv.aggregators import AGGREGATORS
from fedqv.attacks import ATTACKS
from fedqv.experiments.grid import expand
from fedqv.models import MODELS

LINES = Path(__file__).with_name("released_names.txt").read_text().splitlines()[1:]
RELEASED = {module: names for module, *names in map(str.split, LINES)}


@pytest.mark.parametrize("module", RELEASED)
def test_every_released_name_imports(module):
    if ".flower" in module:
        pytest.importorskip("flwr")
    imported = importlib.import_module(module)
    assert [name for name in RELEASED[module] if not hasattr(imported, name)] == []


@pytest.mark.parametrize(("key", "catalogue"), [("aggregator", AGGREGATORS), ("attack", ATTACKS), ("model", MODELS)])
def test_every_released_class_path_names_the_same_class_and_so_the_same_run(key, catalogue):
    short_names = {cls.__name__: name for name, cls in catalogue.items()}
    paths = [(f"{module}.{name}", name) for module, names in RELEASED.items() for name in names if name in short_names]
    assert len(paths) > len(MODELS)
    for path, name in paths:
        [cell] = expand([{key: path}])
        assert getattr(cell.settings, key).identity()["class"] == short_names[name]


def test_every_form_of_import_works_in_a_fresh_program():
    program = """
import fedqv, pickle, sys
assert "torch" not in sys.modules
from fedqv import errors
from fedqv.plots import report, tables
from fedqv.aggregators.clipping import *
import fedqv.plots.report.page
assert fedqv.plots.report.page.__name__ in sys.modules
assert fedqv.reports.Reports is fedqv.Reports is pickle.loads(b"cfedqv.reports\\nReports\\n.")
assert errors.FedQVError is fedqv.FedQVError and NormClipping is fedqv.aggregators.NormClipping
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_package_itself_uses_no_former_path():
    former = re.compile(rf"(from|import) ({'|'.join(map(re.escape, MOVED))})\b")
    assert [file for file in Path(fedqv.__file__).parent.rglob("*.py") if former.search(file.read_text())] == []
