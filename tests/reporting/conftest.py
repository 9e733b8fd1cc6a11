import pytest

from tests.reporting.folders import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "runs")
