import os

import pytest

from fedqv.data import loading


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, request):
    """No download, nothing remembered from another test, and nothing written to the user's folders."""
    monkeypatch.setenv("FEDQV_MIRROR", "off")
    monkeypatch.delenv("FEDQV_MAX_DATA_GB", raising=False)
    monkeypatch.setattr(loading, "_loaded", {})
    monkeypatch.setattr(loading, "user_cache_path", lambda *args, **kwargs: tmp_path / "user-cache")
    if not request.node.get_closest_marker("full_data"):
        monkeypatch.setenv("FEDQV_DATA", str(tmp_path / "root"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)
