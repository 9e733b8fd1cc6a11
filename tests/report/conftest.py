import pytest

from tests.report.folders import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "runs")
