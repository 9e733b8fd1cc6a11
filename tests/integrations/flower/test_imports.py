import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


def python(code, folder=None):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)


def test_without_flower_the_error_names_the_extra():
    last = python("import sys; sys.modules['flwr'] = None; import fedqv.integrations.flower").stderr.splitlines()[-1]
    assert last == "ModuleNotFoundError: fedqv.integrations.flower needs Flower; run pip install 'fedqv[flower]'"


@pytest.mark.skipif(find_spec("flwr") is None, reason="needs fedqv[flower]")
def test_a_client_app_loads_nothing_heavy_but_torch():
    code = "import sys, fedqv_example.client_app; print(*sys.modules)"
    loaded = set(python(code, Path(__file__).parents[3] / "examples" / "flower").stdout.split())
    assert loaded & {"torch", "lightning", "numba", "pandas", "scipy", "torchvision", "wandb"} == {"torch"}
