from dataclasses import replace

import pytest
import torch

from fedqv.aggregators import AuditedFedQV, Median
from fedqv.attacks import Backdoor, Camouflage, Decoys, Jitter, MinMax
from fedqv.core.errors import ConfigError
from fedqv.core.samples import Samples
from tests.aggregators.helpers import close
from tests.attacks.rounds import make_scene, random_knowledge


def test_jitter_moves_each_copy_its_own_way_by_the_given_share_of_its_length():
    knowledge = random_knowledge(3, 7, width=5000)
    copies = MinMax().poison_updates(knowledge)
    added = Jitter(noise=0.25).poison_updates(knowledge) - copies
    close(added.norm(dim=1) / copies.norm(dim=1), [0.25] * 3)
    close(torch.corrcoef(added), torch.eye(3), atol=0.05)


def test_camouflage_has_the_honest_length_and_alignment():
    knowledge = random_knowledge(3, 7, width=5000)
    sent, honest = Camouflage(MinMax()).poison_updates(knowledge), knowledge.benign.updates
    model = knowledge.scene.global_model[None]
    close(sent.norm(dim=1), honest.norm(dim=1).median() * torch.tensor([1, 1.5, 2]).sqrt())
    close(torch.cosine_similarity(sent, model), torch.cosine_similarity(honest, model).median().expand(3))


def test_camouflage_sends_the_largest_dose_that_the_server_accepts():
    knowledge = random_knowledge(3, 7, width=5000)
    poison = MinMax().poison_updates(knowledge)

    def dose(rule):
        sent = Camouflage(MinMax()).poison_updates(replace(knowledge, probe=lambda reports: rule()(reports)))
        return torch.cosine_similarity(sent, poison).mean().item()

    # Honest neighbours have a cosine near 0.1, so 1 − dose² must stay above 0.9·exp(−4·0.06): a dose of 0.54.
    assert dose(AuditedFedQV) == pytest.approx(0.5, abs=0.03)
    assert dose(Median) == pytest.approx(1, abs=0.01)


def test_forging_turns_the_small_coordinates_the_honest_way_and_keeps_the_large_ones():
    knowledge = random_knowledge(3, 7, width=5000)
    plain, forged = (Camouflage(MinMax(), forge_signs=each).poison_updates(knowledge) for each in (False, True))
    usual = knowledge.benign.updates.median(dim=0).values.sign()
    for before, after in zip(plain, forged, strict=True):
        small, large = before.abs().argsort().split([3750, 1250])
        assert after[small].sign().equal(usual[small]) and not before[small].sign().equal(usual[small])
        assert after[large].equal(before[large])
        close(after, torch.where(after == before, before, 0), atol=1e-4)


def test_decoys_have_a_corner_and_a_class_each_and_leave_the_payload_its_own():
    blank, attack = Samples(torch.zeros(8, 1, 28, 28), torch.full((8,), 9)), Decoys(Backdoor(target=2), share=0.5)
    x, y = attack.poison_data(blank, 0, make_scene())
    assert y.tolist() == [2, 2, 2, 2, 0, 1, 3, 4]
    assert x[:4].equal(attack.trigger.stamp(blank.x[:4]))
    assert [image[0].nonzero()[0].tolist() for image in x[4:]] == [[0, 0], [0, 26], [26, 0], [26, 26]]
    assert x[4:].sum(dim=(1, 2, 3)).tolist() == [4] * 4


@pytest.mark.parametrize(("shape", "classes", "message"), [((30,), 10, "needs images"), ((1, 9, 9), 4, "5 classes")])
def test_decoys_that_do_not_fit_are_refused(shape, classes, message):
    with pytest.raises(ConfigError, match=message):
        Decoys(MinMax()).check(shape, classes)
