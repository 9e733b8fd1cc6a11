import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
torch.set_num_threads(1)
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
