import errno
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

pytest.importorskip("flwr")

from flwr.app import ArrayRecord, MetricRecord

from fedqv.aggregators import FedAvg, FedQV
from fedqv.core.errors import PluginError, StoreError
from fedqv.integrations.flower import AggregatorStrategy
from tests.integrations.flower.fakes import NODES, FakeGrid, assert_same_model, run

pytestmark = pytest.mark.usefixtures("in_server_app")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "last.ckpt"


def test_a_crashed_run_resumes_to_the_same_model_votes_and_metrics(path):
    def evaluate(round, arrays):
        return MetricRecord({"sum": np.float64(arrays["3.bias"].numpy().sum()), "list": [np.float64(round)]})

    def crash(round, arrays):
        if round == 3:
            raise KeyboardInterrupt
        return evaluate(round, arrays)

    with pytest.raises(KeyboardInterrupt):
        run(rounds=4, per_round=5, checkpoint=path, evaluate_fn=crash)
    grid = FakeGrid()
    resumed, result = run(grid=grid, rounds=4, per_round=5, checkpoint=path, evaluate_fn=evaluate)
    straight, expected = run(rounds=4, per_round=5, evaluate_fn=evaluate)

    assert {message.content["config"]["server-round"] for message in grid.sent} == {3, 4}
    assert_same_model(result, expected)
    assert resumed.votes == straight.votes
    assert result.train_metrics_clientapp == expected.train_metrics_clientapp
    assert result.evaluate_metrics_serverapp == expected.evaluate_metrics_serverapp


def test_the_file_holds_the_model_and_each_nodes_budget(path):
    strategy, result = run(checkpoint=path)
    saved = torch.load(path, weights_only=True)
    assert (saved["flower_format_version"], saved["round"], saved["aggregator"]) == (1, 2, "FedQV")
    torch.testing.assert_close(saved["model"], result.arrays.to_torch_state_dict(), rtol=0, atol=0)
    budgets = {party % 2**64: budget for party, budget in saved["aggregator_state"]["budgets"].items()}
    assert budgets == {row["node"]: row["budget"] for row in strategy.votes}
    assert sorted(budgets) == list(NODES)


def test_a_finished_run_sends_nothing(path):
    _, expected = run(checkpoint=path)
    grid = FakeGrid()
    assert_same_model(run(grid=grid, checkpoint=path)[1], expected)
    assert not grid.sent


def test_a_full_disk_leaves_the_previous_round(path, monkeypatch):
    def half(self, content):
        with self.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    run(rounds=1, checkpoint=path)
    before = path.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", half)
    with pytest.raises(StoreError, match="No space left"):
        run(checkpoint=path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("damage", ["empty", "truncated", "flipped"])
def test_a_damaged_file_is_refused_and_kept(path, damage):
    _, result = run(rounds=1, checkpoint=path)
    content, weights = path.read_bytes(), result.arrays["0.weight"].numpy().tobytes()
    damaged = {"empty": b"", "truncated": content[:-99], "flipped": content.replace(weights, weights[::-1])}[damage]
    path.write_bytes(damaged)
    with pytest.raises(StoreError, match="truncated or damaged"):
        run(checkpoint=path)
    assert path.read_bytes() == damaged


def test_another_runs_file_is_refused(path):
    run(rounds=1, checkpoint=path)
    with pytest.raises(StoreError, match="with FedQV, not FedAvg"):
        run(FedAvg(), checkpoint=path)
    model = nn.Linear(1, 1)
    with pytest.raises(StoreError, match="another model"):
        AggregatorStrategy(FedQV(), model).start(FakeGrid(), ArrayRecord(model.state_dict()), checkpoint=path)
    torch.save(model.state_dict(), path)
    with pytest.raises(StoreError, match="not a Flower checkpoint"):
        run(checkpoint=path)


def test_a_path_that_cannot_be_a_file_is_refused(tmp_path):
    with pytest.raises(StoreError, match="give the path of a file"):
        run(checkpoint=tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="cannot make the folder"):
        run(checkpoint=tmp_path / "file" / "last.ckpt")


def test_state_that_would_not_load_is_refused_in_the_first_round(path):
    class Unsafe(FedAvg):
        def state_dict(self):
            return {"seen": np.zeros(2)}

    with pytest.raises(PluginError, match=r"Unsafe\.state_dict holds numpy"):
        run(Unsafe(), checkpoint=path)
    assert not path.exists()
