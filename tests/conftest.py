import os
import signal
import sys
from pathlib import Path

import pytest
import torch
import yaml
from hypothesis import settings

from fedqv.cli import main
from tests.helpers import TINY

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", FEDQV_MIRROR="off")
torch.set_num_threads(1)
# A shell's background job starts with Ctrl-C ignored, and the tests that interrupt a run would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    if not os.environ.get("FEDQV_DATA"):
        for item in items:
            if item.get_closest_marker("full_data"):
                item.add_marker(pytest.mark.skip(reason="set FEDQV_DATA to the folder of the full data sets"))


@pytest.fixture
def data_root():
    return Path(os.environ["FEDQV_DATA"])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A user's working folder. What is imported from it is forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def cli(folder, capfd):
    """Runs fedqv-cli in this process, and returns its status, standard output and standard error."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capfd.readouterr()

    return run


@pytest.fixture
def tiny_yaml(folder):
    (folder / "tiny.yaml").write_text(yaml.safe_dump(TINY))
    return folder / "tiny.yaml"
