"""The clean run behind `pretrain_rounds` is redone when it must be, and only then."""

import pytest
import torch
from torch import nn

from fedqv.experiments import launch
from fedqv.experiments.executors import local
from tests.helpers import tables, tiny

SHORT = {"pretrain_rounds": 2, "rounds": 1, "aggregator": "FedAvg"}


class FromFile(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Flatten(), nn.Linear(784, 10))
        self[1].load_state_dict(torch.load("layer.pt"))


def test_force_redoes_the_pretraining(folder):
    settings = SHORT | {"model": FromFile, "engine": "lightning"}
    torch.save(nn.Linear(784, 10).state_dict(), "layer.pt")
    stale = tables(tiny("runs", **settings)[0])
    torch.save(nn.Linear(784, 10).state_dict(), "layer.pt")
    assert tables(tiny("runs", force=True, **settings)[0]) == tables(tiny("fresh", **settings)[0]) != stale


def test_an_interrupted_force_does_not_pretrain_a_second_time(tmp_path, monkeypatch):
    begun = []

    def one_at_a_time(plans, force, listener):
        begun.append(plans[0].folder.parent.name)
        local.run_locally(plans[:1], force, listener)
        if len(plans) > 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(launch, "run_locally", one_at_a_time)
    settings = SHORT | {"grid": {"attack": ["LabelFlip", "SignFlip"]}, "force": True}
    with pytest.raises(KeyboardInterrupt):
        tiny(tmp_path / "runs", **settings)
    tiny(tmp_path / "runs", **settings)
    assert begun == [".pretrained", "runs", "runs"]


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(b"PK")])
def test_a_damaged_pretraining_is_trained_again(tmp_path, damage):
    [first] = tiny(tmp_path, **SHORT)
    expected = tables(first)
    for checkpoint in tmp_path.rglob("last.ckpt"):
        damage(checkpoint)
    (first.path / "manifest.json").unlink()
    assert tables(tiny(tmp_path, **SHORT)[0]) == expected
