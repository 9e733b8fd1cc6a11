import os

import pytest

# Flower reads the first of these when it is imported.
os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")

# --doctest-modules would import it even where Flower is not installed.
collect_ignore = ["fakes.py"]


@pytest.fixture
def in_server_app(monkeypatch, tmp_path):
    """What Flower's runtime sets before a ServerApp may build a Message."""
    from flwr.supercore.task_identity import TaskIdentity

    monkeypatch.setenv("FLWR_HOME", str(tmp_path / "flwr"))
    for name in ("_task_id", "_run_id", "_node_id"):
        monkeypatch.setattr(TaskIdentity, name, 1)
