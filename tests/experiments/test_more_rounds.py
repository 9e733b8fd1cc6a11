"""A run that continues a shorter one has the bytes of a straight run."""

import pytest
import torch

from fedqv import Aggregator, Attack
from fedqv.attacks import Scaling
from fedqv.experiments.launch import plan_runs
from fedqv.experiments.store import resume
from fedqv.experiments.store.run import Run
from tests.helpers import TINY, tables, tiny


class Late(Attack):
    def poison_updates(self, knowledge):
        return knowledge.own.updates * (knowledge.scene.round != knowledge.scene.last_round)


class Delegates(Attack):
    def poison_updates(self, knowledge):
        return Scaling(factor=3).poison_updates(knowledge)


class OnlySpeaksOfIt(Attack):
    """It has no use for last_round."""

    poisons_each_epoch = True

    def poison_updates(self, knowledge):
        return -knowledge.own.updates


class Anneals(Aggregator):
    def on_train_epoch_start(self, trainer, pl_module):
        self.rate = 1 - trainer.current_epoch / trainer.max_epochs

    def aggregate(self, reports):
        return self.rate * reports.updates.mean(dim=0)


def lengthen(out, capfd, **settings):
    """What `fit` said while it went from three rounds to five."""
    settings |= {"attackers_per_round": 2} if "attack" in settings else {}
    [straight], [short] = tiny(out / "straight", rounds=5, **settings), tiny(out, **settings)
    before = (short.path / "last.ckpt").read_bytes()
    capfd.readouterr()
    [longer] = tiny(out, rounds=5, **settings)
    assert (longer.path.name, tables(longer)) == (straight.path.name, tables(straight))
    assert (short.path / "last.ckpt").read_bytes() == before
    return capfd.readouterr().err


@pytest.mark.parametrize(
    ("settings", "continues"),
    [
        ({"attack": "Neurotoxin", "aggregator": "AuditedFedQV"}, True),
        ({"attack": "Scaling"}, False),
        ({"attack": "Scaling", "attack_rounds": [1, 2]}, True),
        ({"attack": Late}, False),
        ({"attack": Delegates}, False),
        ({"attack": OnlySpeaksOfIt}, True),
        ({"aggregator": Anneals}, False),
    ],
)
def test_more_rounds_continue_the_shorter_run_unless_it_knew_its_end(tmp_path, capfd, settings, continues):
    assert ("resuming after round 3" in lengthen(tmp_path, capfd, **settings)) == continues


@pytest.mark.parametrize(("attack", "continues"), [("LabelFlip", True), ("Scaling", False), (Delegates, False)])
def test_a_run_without_the_record_is_continued_only_if_its_attack_is_known(tmp_path, attack, continues):
    [short] = tiny(tmp_path, attack=attack)
    checkpoint = torch.load(short.path / "last.ckpt", weights_only=True)
    del checkpoint["callbacks"]["Foresight"]
    torch.save(checkpoint, short.path / "last.ckpt")
    plans = plan_runs([TINY], {"out": tmp_path, "attack": attack, "rounds": 5})
    assert bool(list(resume.borrow_checkpoints(plans))) == continues


def test_widening_a_sweep_opens_each_finished_run_once(tmp_path, monkeypatch):
    plans = plan_runs([TINY], {"out": tmp_path, "grid": {"server_lr": list(range(1, 21))}})
    for plan in plans[:10]:
        plan.folder.mkdir()
    opened = []
    monkeypatch.setattr(Run, "status", property(lambda run: opened.append(run.path)))
    list(resume.borrow_checkpoints(plans[10:]))
    assert sorted(opened) == sorted(plan.folder for plan in plans[:10])
