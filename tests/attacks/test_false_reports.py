import math
from dataclasses import replace

import pytest
import torch

from fedqv.attacks import Attack, Backdoor, FalseScore, FalseSize, LabelFlip, Neurotoxin, QVAdaptive, Scaling
from fedqv.voting import cast_votes
from tests.attacks.rounds import make_images, make_knowledge, make_scene, random_knowledge


def claimed_scores(attack, knowledge):
    return attack.report_scores(knowledge, attack.poison_updates(knowledge))


def vote(attack, knowledge):
    """FedQV's ballot from full budgets, attackers first."""
    scores = torch.cat([claimed_scores(attack, knowledge), knowledge.benign.scores])
    sizes = torch.cat([attack.report_sizes(knowledge), knowledge.benign.sizes])
    return cast_votes(scores, sizes, torch.full_like(scores, 30), theta=0.2, size_unit="median")


@pytest.mark.parametrize("attackers", [1, 2, 10])
def test_every_attacker_claims_the_false_size(attackers):
    knowledge = random_knowledge(attackers, 10 - attackers)
    assert FalseSize().report_sizes(knowledge).tolist() == [1e12] * attackers
    assert FalseSize(size=7).report_sizes(knowledge).tolist() == [7] * attackers


def test_colluders_report_minus_one_and_zero():
    assert claimed_scores(FalseScore(), random_knowledge(3, 7)).tolist() == [-1, 0, 0]


@pytest.mark.parametrize("similarity", ["cosine", "l2"])
@pytest.mark.parametrize("attackers", [2, 3, 9])
def test_colluders_take_the_whole_vote_and_the_anchor_pays(similarity, attackers):
    ballot = vote(FalseScore(), random_knowledge(attackers, 10 - attackers, similarity=similarity))
    assert ballot.weights[1:attackers].sum() == pytest.approx(1)
    assert ballot.budgets[0] == 0


def test_colluders_beat_honest_parties_that_did_not_move():
    knowledge = make_knowledge([[1.0], [2.0]], [[0.0], [0.0]], similarity="l2")
    assert vote(FalseScore(), knowledge).weights.tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("similarity", ["cosine", "l2"])
@pytest.mark.parametrize(("attackers", "honest"), [(1, 9), (1, 1), (1, 0), (2, 0), (10, 0)])
def test_without_a_partner_or_a_victim_every_attacker_votes(similarity, attackers, honest):
    knowledge = random_knowledge(attackers, honest, similarity=similarity)
    knowledge = replace(knowledge, own=replace(knowledge.own, updates=-50 * knowledge.own.updates))
    assert (vote(FalseScore(), knowledge).weights[:attackers] > 0).all()


def test_a_former_anchor_serves_again_even_after_a_checkpoint():
    attack, resumed = FalseScore(), FalseScore()
    assert claimed_scores(attack, random_knowledge(2, 8, parties=[7, 5])).tolist() == [0, -1]
    resumed.load_state_dict(attack.state_dict())
    later = random_knowledge(2, 8, parties=[1, 5])
    assert claimed_scores(resumed, later).tolist() == claimed_scores(attack, later).tolist() == [0, -1]
    assert claimed_scores(FalseScore(), later).tolist() == [-1, 0]


def test_the_anchor_is_never_a_party_that_the_server_drops():
    knowledge = make_knowledge([[math.nan], [1.0], [2.0]], [[1.0]])
    assert claimed_scores(FalseScore(), knowledge).tolist() == [0, -1, 0]


@pytest.mark.parametrize("carrier", [FalseSize, FalseScore])
def test_the_default_payload_flips_labels(carrier):
    samples, scene = make_images(), make_scene()
    assert torch.equal(carrier().poison_data(samples, 0, scene).y, LabelFlip().poison_data(samples, 0, scene).y)


@pytest.mark.parametrize("carrier", [FalseSize, FalseScore])
def test_the_payloads_hooks_are_forwarded(carrier):
    knowledge = random_knowledge(3, 7, round=10, last_update=torch.arange(200.0))
    assert carrier(Backdoor(target=3)).trigger.target == 3
    assert carrier(Backdoor(target=3)).poison_data(make_images(), 0, knowledge.scene).y.unique().tolist() == [3]
    assert carrier(Neurotoxin()).gradient_mask(knowledge.scene).sum() == 180
    assert torch.equal(carrier(Scaling()).poison_updates(knowledge), 100 * knowledge.own.updates)


def test_each_lie_leaves_the_other_report_to_the_payload():
    knowledge = random_knowledge(3, 7)
    assert torch.equal(claimed_scores(FalseSize(QVAdaptive()), knowledge), claimed_scores(QVAdaptive(), knowledge))
    for both in FalseSize(FalseScore()), FalseScore(FalseSize()):
        assert claimed_scores(both, knowledge).tolist() == [-1, 0, 0]
        assert both.report_sizes(knowledge).tolist() == [1e12] * 3


class Learner(Attack):
    memory = 0

    def check(self, shape, classes):
        self.trigger = Backdoor(target=classes - 1).trigger

    def state_dict(self):
        return {"memory": self.memory}

    def load_state_dict(self, state_dict):
        self.memory = state_dict["memory"]


@pytest.mark.parametrize("carrier", [FalseSize, FalseScore])
def test_the_payloads_state_and_late_trigger_are_forwarded(carrier):
    saved, restored = carrier(Learner()), carrier(Learner())
    saved.attack.memory = 4
    restored.load_state_dict(saved.state_dict())
    restored.check((1, 28, 28), 10)
    assert (restored.attack.memory, restored.trigger.target) == (4, 9)
